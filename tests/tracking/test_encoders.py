import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxzeta as jz

KEY = jax.random.key(0)


def count_distinct_codes(codes):
    return len(np.unique(codes, axis=0))


def count_differing_bits(first, second):
    return np.bitwise_count(np.asarray(first) ^ np.asarray(second)).sum(-1)


@pytest.mark.parametrize("feature_count", [2, 32])
@pytest.mark.parametrize("mean", [0, 1000, "per feature"])
def test_vectors_keep_distinct_and_stable_codes_under_any_mean(feature_count, mean):
    rng = np.random.default_rng(0)
    mean = 1000 * rng.normal(size=feature_count) if mean == "per feature" else mean
    vectors = (mean + rng.normal(size=(200, feature_count))).astype(np.float32)
    perturbed = vectors + rng.normal(0, 1e-3, vectors.shape).astype(np.float32)
    encode = jz.make_simhash_encoder(KEY, (feature_count,), bit_count=32)
    assert count_distinct_codes(encode(vectors)) > 130
    assert (count_differing_bits(encode(vectors), encode(perturbed)) == 0).mean() > 0.9


@pytest.mark.parametrize("background_range", [(200, 201), (100, 250)])
def test_a_small_sprite_changes_the_code_of_a_frame_and_noise_barely_does(background_range):
    rng = np.random.default_rng(0)
    frames = np.tile(rng.integers(*background_range, (84, 84), np.uint8), (200, 1, 1))
    for index, frame in enumerate(frames):
        row, column = 4 * np.array(divmod(index, 20))
        frame[row : row + 4, column : column + 4] = 0
    noisy = frames + rng.integers(0, 2, frames.shape, np.uint8)
    encode = jz.make_simhash_encoder(KEY, (84, 84), bit_count=32)
    assert count_distinct_codes(encode(frames)) > 170
    assert count_differing_bits(encode(frames), encode(noisy)).mean() < 1


@pytest.mark.parametrize(
    "transform",
    [
        lambda noise: 5 + 1e-4 * noise,
        lambda noise: 1.7e9 + noise,
        lambda noise: (2e9 + 3 * noise).astype(np.int32),
        lambda noise: noise > 0,
        lambda noise: (noise > 0).astype(np.uint8),
    ],
)
def test_small_differences_are_kept_in_every_dtype(transform):
    vectors = transform(np.random.default_rng(0).normal(size=(200, 32)))
    encode = jz.make_simhash_encoder(KEY, 32, bit_count=32)
    assert count_distinct_codes(encode(vectors)) > 180


def test_feature_scale_sets_the_units():
    vectors = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    scale = np.array([1024, 1 / 64], np.float32)
    plain = jz.make_simhash_encoder(KEY, (2,), bit_count=32)(vectors)
    scaled = jz.make_simhash_encoder(KEY, (2,), bit_count=32, feature_scale=scale)(vectors * scale)
    parity_bits = np.uint32(0x55555555)
    assert count_differing_bits(plain & parity_bits, scaled & parity_bits).mean() < 0.1


def test_codes_have_bit_count_bits_and_do_not_depend_on_batching():
    vectors = jnp.asarray(np.random.default_rng(0).normal(size=(5, 40, 32)), jnp.float32)
    encode = jz.make_simhash_encoder(KEY, (32,), bit_count=35)
    codes = encode(vectors)
    assert codes.shape == (5, 40, 2)
    assert set(np.unique(codes[..., 1]).tolist()) == set(range(8))
    np.testing.assert_array_equal(jax.jit(jax.vmap(encode))(vectors[0]), codes[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encode))(vectors[1, 2]), codes[1, 2])
    other = jz.make_simhash_encoder(jax.random.key(1), (32,), bit_count=35)
    assert count_differing_bits(other(vectors), codes).mean() > 10


def test_a_hashed_tracker_counts_similar_frames_as_one():
    frames = np.random.default_rng(0).integers(0, 255, (2, 8, 8, 3), np.uint8)[[0, 1, 0]]
    frames[2, 4, 4, 0] += 1
    codes = jz.make_simhash_encoder(KEY, (8, 8, 3), bit_count=16)(frames)
    tracker = jz.hashed_tracker(16)
    _, info = tracker.update(tracker.init(), codes, np.zeros(3, np.int32), codes)
    assert info.visits.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bit_count", 0),
        ("observation_shape", (3, 0)),
        ("feature_scale", [1, 0]),
        ("feature_scale", np.inf),
        ("feature_scale", np.ones((3, 2))),
    ],
)
def test_an_invalid_argument_is_named(name, value):
    with pytest.raises(jz.ArgumentError, match=name):
        jz.make_simhash_encoder(KEY, **{"observation_shape": (2,), "bit_count": 8, name: value})


@pytest.mark.parametrize("shape", [(3, 2), (6,), ()])
def test_an_observation_of_another_shape_is_refused(shape):
    encode = jz.make_simhash_encoder(KEY, (2, 3), bit_count=8)
    with pytest.raises(jz.ArgumentError, match=r"obs has shape .* must end with \(2, 3\)"):
        encode(np.zeros(shape))
