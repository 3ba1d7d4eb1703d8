import csv

import agents
import chains
import jax
import numpy as np
import pytest
import tabular
from tabular import World, informed_rewards, simulate

TASKS = agents.load_tasks()


@pytest.fixture(autouse=True)
def standard_promotion():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def ring(rewards, **schedule):
    """Four states in a one-way ring. Action 0 stays and 1 moves on, until they swap."""
    stay = np.eye(4)
    transitions = np.stack([stay, np.roll(stay, 1, axis=1)], axis=1)
    return World(transitions, rewards, transitions[None, :, ::-1], **schedule)


def test_the_command_writes_scores_that_beat_the_replication(tmp_path, capsys):
    agents.main(["--agent", "zeta-forget", "--runs", "20", "--seed", "1", "--out", str(tmp_path)])
    with (tmp_path / "agents.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["agent", "task", "reward", "stderr"]
    assert [row["task"] for row in rows] == ["stationary", "one-change", "path-change"]
    for row, target in zip(rows, [1850, 1800, 1700], strict=True):
        reward, stderr = float(row["reward"]), float(row["stderr"])
        assert 0 < stderr < 40
        assert target - 3 * stderr < reward < 2107
    assert float(rows[2]["reward"]) > 1214 + 400
    assert "zeta-forget" in capsys.readouterr().out
    assert (tmp_path / "agents.png").read_bytes().startswith(b"\x89PNG")


def test_zeta_eb_scores_what_it_did_in_the_replication():
    rewards = simulate(agents.AGENTS["zeta-eb"], TASKS["stationary"], runs=12)
    assert agents.total(rewards)[0] == pytest.approx(1678, rel=0.06)


def test_forgetting_recovers_from_a_change_in_a_users_own_world():
    world = ring([0, 0, 0, 1], change_step=300, episodes=40, episode_steps=10)
    forgetting, remembering = (
        simulate(agents.AGENTS[name], world, runs=4) for name in ("zeta-forget", "zeta-only")
    )
    # At best, the third step of an episode arrives at the goal, and the other seven stay there.
    assert informed_rewards(world) == pytest.approx(8)
    assert forgetting[:, 25:30].mean() > 7.5
    assert forgetting[:, -5:].mean() > 7.5
    assert remembering[:, 30:].mean() < forgetting[:, 30:].mean() - 1
    again = simulate(agents.AGENTS["zeta-forget"], world, runs=4)
    np.testing.assert_array_equal(again, forgetting)


@pytest.mark.parametrize("task", TASKS)
def test_knowing_the_world_earns_2107(task):
    assert informed_rewards(TASKS[task]).sum() == pytest.approx(2107, abs=1)


def test_rewards_may_be_given_by_pair_or_by_transition():
    by_pair = np.array([[0, 0], [0, 0], [0, 0], [1, 0]])
    for rewards in by_pair, np.repeat(by_pair[..., None], 4, axis=2):
        assert informed_rewards(ring(rewards, episodes=2, episode_steps=10)) == pytest.approx(7)


@pytest.mark.parametrize(
    ("name", "state", "visits", "expected"),
    [
        ("r-max", 0, 7, 0.75),
        ("r-max", 0, 8, 0),
        ("r-max", 11, 11, 0.75),
        ("beb", 0, 3, 0.5),
        ("zeta-r-max", 0, 12, 0.75),
        ("zeta-r-max", 0, 13, 0),
        ("zeta-r-max", 0, 500, 0),
        ("zeta-eb", 0, 11, 1 / (1 + 10**-0.5)),
        ("zeta-eb", 0, 500, 1 / (1 + 1000**0.5)),
    ],
)
def test_published_bonuses_follow_their_rules_on_a_deterministic_pair(
    name, state, visits, expected
):
    counts = visits * np.eye(25, dtype=np.float32)[0]
    latest = np.zeros(tabular.HISTORY, np.int32)
    pair = tabular.Pair(state, counts, float(visits), latest, 0.25)
    assert float(agents.AGENTS[name].bonus(pair)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("transitions", np.ones((4, 2, 3)) / 3),
        ("transitions", np.ones((4, 2, 4))),
        ("changes", np.ones((4, 2, 4)) / 4),
        ("rewards", [0, 1]),
        ("start", 4),
        ("episodes", 0),
    ],
)
def test_a_bad_world_is_refused_by_name(field, value):
    with pytest.raises(ValueError, match=field):
        simulate(agents.OURS, ring([0, 0, 0, 1])._replace(**{field: value}), runs=2)


@pytest.mark.parametrize(
    "option", [["--agent", "best"], ["--runs", "1"], ["--seed", "-1"], ["--out", __file__]]
)
def test_a_bad_option_gets_one_line(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        agents.main(option)
    (line,) = capsys.readouterr().err.splitlines()
    assert option[0] in line


def test_river_swim_is_solved_at_any_reward_scale():
    world = chains.make_river_swim()
    assert informed_rewards(world).sum() == pytest.approx(3.34e6, rel=0.005)
    totals = simulate(agents.OURS, world, runs=8)
    assert totals.mean() > 3.0e6
    for scale in 2.0**-40, 2.0**40:
        scaled = simulate(agents.OURS, world._replace(rewards=scale * world.rewards), runs=8)
        np.testing.assert_array_equal(scaled, scale * totals)


def test_the_chains_command_reports_the_share_of_the_informed_reward(tmp_path, monkeypatch):
    world = chains.make_corridor(14, up=0.85, rewards=(20, -1, 500))
    monkeypatch.setattr(chains, "WORLDS", {"corridor": world})
    chains.main(["--agent", "zeta-forget", "--runs", "4", "--out", str(tmp_path)])
    with (tmp_path / "chains.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert 0.9 < float(row["share"]) < 1.02
