// Peers for the row estimators: the definition in float64, prior 1, int32 counts, no validation.
// The caller defines K, WINDOW (k), BLOCK (threads) and LANES (threads for each row).

// log(mass / (mass - recent)). The series is several times faster than log1p.
__device__ double compute_gain(double recent, double mass) {
  double s = recent / (2 * mass - recent), z = s * s;
  if (s > 0.05) return log(mass / (mass - recent));
  return s * (2 + z * (2. / 3 + z * (2. / 5 + z * (2. / 7 + z * (2. / 9)))));
}

template <typename T>
__device__ T sum_lanes(T value) {
  for (int offset = LANES / 2; offset; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

struct Row {
  size_t index = ((size_t)blockIdx.x * BLOCK + threadIdx.x) / LANES;
  int lane = threadIdx.x % LANES;

  __device__ double sum(const int* table) const {
    unsigned total = 0;
    if (K % 4 == 0) {
#pragma unroll 8
      for (int j = lane; j < K / 4; j += LANES) {
        int4 entries = ((const int4*)table)[index * (K / 4) + j];
        total += entries.x + entries.y + entries.z + entries.w;
      }
    } else {
#pragma unroll 32
      for (int j = lane; j < K; j += LANES) total += table[index * K + j];
    }
    return sum_lanes(total);
  }
};

extern "C" __global__ void zeta(const int* counts, const int* last, float* output) {
  Row row;
  int outcome = last[row.index];
  double n = row.sum(counts);
  if (row.lane) return;
  double count = counts[row.index * K + outcome];
  output[row.index] = fabs(count * compute_gain(1, count + 1) / n - compute_gain(1, n + K));
}

extern "C" __global__ void window_zeta(const int* counts, const int* window, float* output) {
  Row row;
  const int* samples = window + row.index * WINDOW;
  double n = row.sum(counts), total = 0;
  for (int slot = row.lane; slot < (K <= WINDOW ? K : WINDOW); slot += LANES) {
    int outcome = K <= WINDOW ? slot : samples[slot], recent = 0;
    bool is_first = true;
#pragma unroll 16
    for (int i = 0; i < WINDOW; i++) {
      recent += samples[i] == outcome;
      is_first &= K <= WINDOW || i >= slot || samples[i] != outcome;
    }
    double count = counts[row.index * K + outcome];
    if (is_first) total += count * compute_gain(recent, count + 1);
  }
  total = sum_lanes(total);
  if (!row.lane) output[row.index] = fabs(total / n - compute_gain(WINDOW, n + K));
}

extern "C" __global__ void zeta_between(const int* counts, const int* earlier, float* output) {
  Row row;
  unsigned n = 0, k = 0;
  double total = 0;
  for (int j = row.lane; j < K; j += LANES) {
    int count = counts[row.index * K + j], recent = count - earlier[row.index * K + j];
    n += count;
    k += recent;
    if (recent) total += count * compute_gain(recent, count + 1.);
  }
  n = sum_lanes(n), k = sum_lanes(k), total = sum_lanes(total);
  if (!row.lane) output[row.index] = fabs(total / n - compute_gain(k, n + (double)K));
}

extern "C" __global__ void unordered_zeta(const int* counts, const int*, float* output) {
  Row row;
  double n = row.sum(counts), row_term = n * compute_gain(1, n + K), total = 0;
  for (int j = row.lane; j < K; j += LANES) {
    double count = counts[row.index * K + j];
    if (count > 0) total += count * fabs(count * compute_gain(1, count + 1) - row_term);
  }
  total = sum_lanes(total);
  if (!row.lane) output[row.index] = total / (n * n);
}

extern "C" __global__ void cv_zeta(const int* counts, const int* window, float* output) {
  Row row;
  double n = row.sum(counts), share = 1 / n, earlier_share = 1 / (n - WINDOW), total = 0;
  for (int j = row.lane; j < K; j += LANES) {
    int recent = 0;
#pragma unroll 16
    for (int i = 0; i < WINDOW; i++) recent += window[row.index * WINDOW + i] == j;
    double count = counts[row.index * K + j], earlier = count - recent;
    if (count > 0) total += (count * share - earlier * earlier_share) * log(count);
    if (recent && earlier > 0) total += earlier * earlier_share * compute_gain(recent, count);
  }
  total = sum_lanes(total);
  if (!row.lane) output[row.index] = total - compute_gain(WINDOW, n + K - 1);
}
