"""What one small bare call costs, for every public function."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxzeta as jz
from benchmarks.harness import Case, Run, blocking


def small_calls():
    key, source = jax.random.key(0), jz.Dirichlet(np.ones(16))
    counts, window, zero = jnp.arange(5, 21), jnp.arange(10), jnp.int32(0)
    probs, many = jnp.full(16, 1 / 16), np.random.default_rng(0).uniform(0.1, 2, 256)
    calls = {
        "zeta": (jz.zeta, counts, zero),
        "zeta of a list": (jz.zeta, [7, 2, 1], 0),
        "window_zeta": (jz.window_zeta, counts, window),
        "zeta_between": (jz.zeta_between, counts, counts - 1),
        "unordered_zeta": (jz.unordered_zeta, counts),
        "cv_zeta": (jz.cv_zeta, counts, window),
        "estimate_required_samples": (
            lambda: jz.estimate_required_samples(counts, threshold=1e-6),
        ),
        "check": (jz.check, np.asarray(counts), 0),
        "exploration_bonus": (jz.exploration_bonus, probs[0], 0.1),
        "sample_dirichlet": (jz.sample_dirichlet, key, probs),
        "sample_multinomial": (jz.sample_multinomial, key, 1000, probs),
        "sample_zeta": (lambda: jz.sample_zeta(key, 1000, source, draws=1),),
        "estimate_zeta": (lambda: jz.estimate_zeta(key, 1000, source, draws=1),),
        "limit_constant": (jz.limit_constant, source),
        "limit_constant, k = 10": (lambda: jz.limit_constant(source, k=10, signed=True),),
        "make_simhash_encoder": (jz.make_simhash_encoder(key, (16,), bit_count=32), probs),
        "expected_zeta": (jz.expected_zeta, 10**9, source),
        "expected_zeta, 256 unlike outcomes": (
            jz.expected_zeta,
            10**9,
            jz.Dirichlet(many),
            many[::-1],
        ),
    }
    for kind, tracker in (("dense", jz.dense_tracker(25, 4)), ("hashed", jz.hashed_tracker(128))):
        pair = tracker.init(), zero, zero
        calls[f"{kind}_tracker.update"] = (tracker.update, *pair, zero)
        calls[f"{kind}_tracker.lookup"] = (tracker.lookup, *pair)
        calls[f"{kind}_tracker.get_counts"] = (tracker.get_counts, *pair)
        calls[f"{kind}_tracker.reset"] = (tracker.reset, *pair)
    for name, call in calls.items():
        yield lambda name=name, call=call: Case(
            f"{name}, one row", "call", {"bare": Run(blocking(*call), 1)}
        )
