"""The definitions, as plainly as they can be written, in 60 digits."""

import collections
import math

import mpmath
import numpy as np

mpmath.mp.dps = 60


def exact(values, size):
    return [mpmath.mpf(x) for x in np.broadcast_to(values, size).tolist()]


def signed_zeta(counts, recent, prior):
    counts, recent, prior = (exact(x, len(counts)) for x in (counts, recent, prior))
    n, k, mass = sum(counts), sum(recent), sum(prior)
    if n == 0 or any(
        c > 0 and c - r + a == 0 for c, r, a in zip(counts, recent, prior, strict=True)
    ):
        return mpmath.inf
    terms = zip(counts, recent, prior, strict=True)
    return (
        sum(
            c * mpmath.log((c + a) / (n + mass) * (n - k + mass) / (c - r + a))
            for c, r, a in terms
            if c
        )
        / n
    )


def histogram(window, counts):
    used = np.asarray(window)[max(0, len(window) - sum(map(int, counts))) :]
    return np.bincount(used, minlength=len(counts))


def window_zeta(counts, window, prior):
    return float(signed_zeta(counts, histogram(window, counts), prior))


def tolerance(zeta, counts, recent, prior, relative=1e-5):
    """The accuracy contract of docs/maths.md."""
    counts, recent, prior = (
        np.broadcast_to(x, len(counts)).astype(float) for x in (counts, recent, prior)
    )
    n, k, mass = counts.sum(), recent.sum(), prior.sum()
    return relative * abs(zeta) + relative / 10 * k * (k**0.5 + mass) / (n + mass) ** 2


def cv_zeta(counts, window, prior, margin=0.0):
    def loss_and_variance(counts):
        n, mass = sum(counts), sum(counts) + sum(prior)
        losses = [
            (c, -mpmath.log((c + a - 1) / (mass - 1)))
            for c, a in zip(counts, prior, strict=True)
            if c
        ]
        mean = sum(c * loss for c, loss in losses) / n
        return mean, sum(c * (loss - mean) ** 2 for c, loss in losses) / n

    prior = exact(prior, len(counts))
    before, _ = loss_and_variance(exact(np.array(counts) - histogram(window, counts), len(counts)))
    after, variance = loss_and_variance(exact(counts, len(counts)))
    return float(before - after + margin * mpmath.sqrt(variance))


class Tracker:
    """A dict and a deque for each pair."""

    def __init__(self, outcomes, k, prior, forget=None):
        self.outcomes, self.k, self.forget = outcomes, k, forget
        self.prior = np.broadcast_to(prior, outcomes).astype(float)
        self.counts = collections.defaultdict(lambda: np.zeros(outcomes, int))
        self.windows = collections.defaultdict(lambda: collections.deque(maxlen=k))

    def zeta(self, pair):
        window = np.array(self.windows[pair], int)
        return abs(window_zeta(self.counts[pair], window, self.prior))

    def evidence(self, pair):
        counts, window, mass = self.counts[pair], list(self.windows[pair]), self.prior.sum()
        d, total = np.count_nonzero(counts), 0.0
        for i, c in enumerate(window):
            a, s = self.prior[c], window[:i].count(c)
            if_old = (counts[c] - window.count(c) + d * a + s) / (
                counts.sum() - self.k + d * mass + i
            )
            total += math.log((a + s) / (mass + i) / if_old)
        return total

    def update(self, transitions):
        results, changed = [], set()
        for pair, outcome in transitions:
            self.counts[pair][outcome] += 1
            self.windows[pair].append(outcome)
            n = self.counts[pair].sum()
            alarm = self.forget is not None and n > self.k and self.evidence(pair) > self.forget
            changed |= {pair} if alarm else set()
            results.append((self.zeta(pair), n, alarm))
        for pair in changed:
            self.counts[pair] = np.bincount(self.windows[pair], minlength=self.outcomes)
        return results


class HashTable:
    """The rows of a hashed tracker, as a list of pairs and a dict of visit counts."""

    def __init__(self, capacity, candidate_count):
        self.pairs, self.candidate_count = [None] * capacity, candidate_count
        self.visits, self.dropped = collections.Counter(), 0

    def choose_row(self, probes, eviction_start, pairs_in_use):
        if empty := [row for row in probes if self.pairs[row] is None]:
            return empty[0]
        scan = probes[eviction_start:16] + probes[:eviction_start] + probes[16:]
        available = [row for row in scan if self.pairs[row] not in pairs_in_use]
        reset = [row for row in available if self.visits[self.pairs[row]] == 0]
        candidates = [row for row in scan[: self.candidate_count] if row in available]
        candidates.sort(key=lambda row: self.visits[self.pairs[row]])
        return [*reset, *candidates, *available, None][0]

    def update(self, pairs, probes, eviction_starts):
        """Return each transition's visit count, which is 0 if its pair gets no row."""
        results = []
        for pair, *scan in zip(pairs, probes, eviction_starts, strict=True):
            if pair not in self.pairs and (row := self.choose_row(*scan, pairs)) is not None:
                self.dropped += self.visits.pop(self.pairs[row], 0)
                self.pairs[row] = pair
            self.visits[pair] += pair in self.pairs
            self.dropped += pair not in self.pairs
            results.append(self.visits[pair])
        return results


def random_rows(seed, outcomes, k, rows):
    """Counts, windows and priors from the whole range of the accuracy contract."""
    rng = np.random.default_rng(seed)
    n = (2 ** rng.uniform(0, 30.99, rows)).astype(int)
    weights = rng.gamma(10 ** rng.uniform(-1.5, 2, (rows, 1)), size=(rows, outcomes)) + 1e-300
    probs = weights / weights.sum(1, keepdims=True)
    windows = np.array(
        [rng.choice(outcomes, k, p=p if rng.random() < 0.7 else None) for p in probs]
    )
    recent = [
        np.bincount(w[max(0, k - m) :], minlength=outcomes) for w, m in zip(windows, n, strict=True)
    ]
    counts = rng.multinomial(np.maximum(n - k, 0), probs) + recent
    kinds = [
        10 ** rng.uniform(-5, 4, (rows, outcomes)),
        10 ** rng.uniform(-5, 4, (rows, 1)),
        rng.choice([0.5, 1, 2], (rows, 1)),
    ]
    return counts, windows, np.choose(rng.integers(3, size=(rows, 1)), kinds).astype(np.float32)
