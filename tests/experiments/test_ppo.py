import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxzeta.wrappers import WithZeta

pytest.importorskip("gymnax")

import ppo
import ppo_comparison
import ppo_worlds


@pytest.fixture(autouse=True)
def _default_promotion():
    """gymnax and the networks mix dtypes and ranks, as JAX allows by default."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def test_zeta_solves_a_deep_sea_that_plain_ppo_does_not(tmp_path, capsys):
    ppo.main(["--seeds", "3", "--updates", "50", "--out", str(tmp_path)])
    *_, plain, with_zeta = capsys.readouterr().out.splitlines()
    assert plain.endswith(("| 0 of 3 |", "| 1 of 3 |"))
    assert with_zeta.endswith(("| 2 of 3 |", "| 3 of 3 |"))
    assert (tmp_path / "deep_sea.png").read_bytes().startswith(b"\x89PNG")


def test_surprise_watches_the_tv_and_a_count_does_not(tmp_path):
    world = ppo_worlds.noisy_tv(updates=20)
    agents = [ppo_comparison.Agent("surprise"), ppo_comparison.Agent("1/√n")]
    results = ppo_comparison.compare(world, agents, seeds=2, tuning_seeds=2, scales=(0.3, 1.0))
    ppo_comparison.report([(world, results)], tmp_path)
    with (tmp_path / "ppo.csv").open(encoding="utf-8") as file:
        surprise, count = csv.DictReader(file)

    assert float(surprise["watching"]) > 50
    assert float(count["watching"]) < 25
    assert (tmp_path / "ppo.png").read_bytes().startswith(b"\x89PNG")


def test_advantages_bootstrap_at_a_time_limit_but_not_at_an_end():
    constant = [(jnp.zeros((1, 1)), jnp.full(1, 10.0))]
    obs, ones = jnp.zeros((2, 3, 1)), jnp.ones((2, 3))
    terminated = jnp.array([[False, False, True], [True, True, True]])
    done = terminated.at[0, 1].set(True)
    rollout = ppo.Transition(obs, jnp.zeros((2, 3), int), ones, ones, obs, terminated, done)
    config = ppo.Config(discount=0.5, gae_lambda=1.0)
    batch = ppo.make_batch({"actor": constant, "critic": constant}, rollout, config)
    np.testing.assert_allclose(batch.target[:3], [2 + 0.5 * 2, 2 + 0.5 * 10, 2])


def test_the_action_map_differs_between_seeds_and_changes_once():
    world = ppo_worlds.changing_sea(change=5, updates=15)

    def action_map(seed, update):
        return world.params(jax.random.key(seed), jnp.int32(update)).action_map

    assert np.array_equal(action_map(0, 0), action_map(0, 4))
    assert np.array_equal(action_map(0, 5), action_map(0, 14))
    assert not np.array_equal(action_map(0, 4), action_map(0, 5))
    assert not np.array_equal(action_map(0, 0), action_map(1, 0))


def test_watching_stays_in_place_and_shows_a_random_screen():
    world = ppo_worlds.noisy_tv()
    env = WithZeta(world.env, ppo_worlds.make_tracker(world, successors=16, forget=None))
    keys = jax.random.split(jax.random.key(0), 64)
    start, state = env.reset(keys, world.params())
    obs, *_, info = env.step(keys, state, jnp.full(64, ppo_worlds.WATCH), world.params())

    np.testing.assert_array_equal(obs[:, 0], start[:, 0])
    assert obs[:, 1].min() >= world.env.cells
    assert len(np.unique(obs[:, 1])) > 48
    np.testing.assert_array_equal(info["visits"], np.arange(1, 65))


def test_a_simhash_world_is_scored_by_return_per_episode(tmp_path):
    world = ppo_worlds.make_mountain_car(updates=50)
    results = ppo_comparison.compare(world, [ppo_comparison.Agent("ζ")], 2, 2, scales=(1.0,))
    ppo_comparison.report([(world, results)], tmp_path)
    with (tmp_path / "ppo.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert -200 <= float(row["reward"]) < -150  # Episodes are truncated after 200 steps.
