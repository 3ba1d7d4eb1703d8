import re

import chex
import jax
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.backends import use_backend
from jaxzeta.backends.gpu import ranking


@pytest.mark.parametrize(
    ("tracker", "batch_size"),
    [
        (jz.dense_tracker(50, 2, k=40, forget=0), 300),
        (jz.hashed_tracker(70, successors=6, k=5, forget=1), ranking.MAX_PAIRWISE_BATCH_SIZE + 1),
    ],
    ids=["dense with long windows", "hashed with a sorted batch"],
)
def test_the_backends_agree(tracker, batch_size):
    rng = np.random.default_rng(0)
    states = dict.fromkeys(["cpu", "gpu"], tracker.init())
    for step in range(10):
        obs, action = rng.integers(5 * step + 1, size=batch_size), rng.integers(2, size=batch_size)
        next_obs = (rng.integers(9, size=batch_size) + 9 * (step // 2)) % 50
        mask, infos = rng.random(batch_size) < 0.9, {}
        for name in states:
            with use_backend(name):
                states[name], infos[name] = tracker.update(
                    states[name], obs, action, next_obs, mask=mask
                )
        chex.assert_trees_all_equal(*states.values())
        chex.assert_trees_all_close(*infos.values(), rtol=2e-5, atol=2e-7)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU compiler's output")
@pytest.mark.parametrize("mapped", [False, True])
def test_the_scalar_loops_of_the_cpu_backend_are_native_and_copy_no_table(mapped):
    tracker = jz.hashed_tracker(777, k=40)
    arguments = jax.eval_shape(tracker.init), *[jax.ShapeDtypeStruct((64,), np.int32)] * 3
    update = tracker.update
    if mapped:
        update = jax.vmap(update)
        arguments = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), arguments)
    with use_backend("cpu"):
        text = jax.jit(update, donate_argnums=0).lower(*arguments).compile().as_text()
    native_loop_count = len(re.findall(r" call\(.*xla_cpu_small_call", text))
    assert text.count(" while(") - native_loop_count <= 2  # Two process chunks of rows.
    assert not re.findall(r"\[(?:2,)?(?:777|1554|13209)[,\]]\S* copy\(", text)


@pytest.mark.parametrize(
    ("tracker", "loop_count"),
    [(jz.dense_tracker(500, 6, forget=8), 0), (jz.hashed_tracker(2**16, forget=8), 1)],
    ids=["dense", "hashed"],
)
def test_the_gpu_backend_loops_only_to_insert_pairs(tracker, loop_count):
    transitions = [jax.ShapeDtypeStruct((4096,), np.int32)] * 3
    with use_backend("gpu"):
        text = jax.jit(tracker.update).lower(jax.eval_shape(tracker.init), *transitions).as_text()
    assert text.count("stablehlo.while") == loop_count
    assert "stablehlo.sort" not in text
