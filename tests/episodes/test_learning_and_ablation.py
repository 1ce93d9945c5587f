"""With a simulated agent: these test the machinery, and say nothing of real models."""

import pytest

from memdose_distill.library.store import Store


@pytest.mark.slow
def test_a_later_round_learns_the_error_behind_the_first(cli, simulated):
    rounds = cli("learn", *simulated, "--json").json["rounds"]

    assert [(r["episodes"], r["solved"]) for r in rounds] == [(9, 3), (6, 6), (3, 9)]
    assert "tube" in cli("list").out


def test_learning_says_when_it_is_cut_short_and_goes_on_from_there(cli, simulated, tmp_path):
    estimate = cli("learn", *simulated, "--dry-run", "--json").json
    assert (estimate["first_round"]["episodes"], estimate["later_episodes_at_most"]) == (9, 27)

    first = cli("learn", *simulated, "--rounds", 2, "--json")
    assert first.json["ended"] == "rounds" and "3 tasks not passed" in first.err

    assert cli("learn", *simulated, "--json").json["ended"] == "solved"
    with Store.open(tmp_path / ".memdose") as store:
        assert (
            len(store.episodes()) == 9 + 9 + 9
        )  # no dose, and two trials that also serve as rounds


@pytest.mark.slow
def test_learning_mines_episodes_that_were_saved_before(cli, simulated, tmp_path):
    cli("learn", *simulated, "--rounds", 1, "--limit", 4)
    cli("run", *simulated, "--split", "train")
    cli("learn", *simulated, "--rounds", 1)
    with Store.open(tmp_path / ".memdose") as store:
        assert len(store.mined_scenarios()) == 9


def test_learning_stops_when_a_round_adds_nothing(cli, simulated, tmp_path):
    agent = tmp_path / "agent.py"
    agent.write_text(agent.read_text().replace('request["guidelines"]', '""'))

    rounds = cli("learn", *simulated, "--rounds", 9, "--json").json["rounds"]

    assert [r["learned"] for r in rounds] == [2, 0]


def test_held_out_tasks_are_not_learned_from_and_mined_ones_are_not_measured_on(cli, simulated):
    assert "never mined" in cli("learn", *simulated, "--split", "dev", code=2).err
    cli("learn", *simulated, "--rounds", 1)
    assert "mined from" in cli("ablate", *simulated, "--split", "train", code=2).err


@pytest.mark.slow
def test_the_ablation_tells_delivery_from_success(cli, simulated):
    cli("learn", *simulated, "--rounds", 1)  # which leaves the second error of `ship` unlearned
    limits = "--dose", "curated:top=1"

    policies = cli("ablate", *simulated, *limits, "--json").json["policies"]

    assert len(policies) == 8
    assert policies["nothing"]["failures"] == {"mining": 0, "retrieval": 20, "use": 0}
    assert policies["oracle"]["failures"] == {"mining": 0, "retrieval": 0, "use": 10}
    assert policies["oracle"]["right_delivered"] == 100
    assert policies["oracle"]["passed_when_right"] == 50
    assert policies["oracle"]["off_target"] == policies["wrong"]["right_delivered"] == 0
    assert policies["oracle"]["interval"][0] > 0 == policies["wrong"]["gain"]
    assert policies["ranked"]["off_target"] < policies["similarity"]["off_target"]
    assert "saved already" in cli("ablate", *simulated, *limits, "--dry-run").out
    assert "10 were shown one" in cli("ablate", *simulated, *limits).out


@pytest.mark.parametrize(
    "flags", [("--policy", "psychic"), ("--dose", "full"), ("--dose", "curated:recall=turn")]
)
@pytest.mark.slow
def test_an_ablation_that_makes_no_sense_is_refused(cli, simulated, flags):
    cli("learn", *simulated, "--rounds", 1)
    assert len(cli("ablate", *simulated, *flags, code=2).err.splitlines()) == 1


@pytest.mark.slow
def test_proven_harm_withholds_a_guideline_from_that_model_alone(cli, simulated, tmp_path):
    (tmp_path / "advice.md").write_text("- Shout at everyone.\n- Keep the desk tidy.\n")
    cli("import", "advice.md")

    effects = cli("ablate", *simulated, "--guidelines", "--dose", "full", "--json").json

    assert [effect["verdict"] for effect in effects["guidelines"]] == ["undecided", "harmful"]
    assert "Shout" not in cli("select", "x", "--dose", "full", "--model", "sim").out
    assert "Shout" in cli("select", "x", "--dose", "full", "--model", "other").out


@pytest.mark.slow
def test_a_proven_gain_validates_a_guideline(cli, simulated):
    cli("learn", *simulated, "--rounds", 1)

    assert "1 validated" in cli("ablate", *simulated, "--guidelines").out

    listed = cli("list", "--json").json
    assert ["damaged" in g["text"] for g in listed if g["status"] == "validated"] == [True]


def test_an_estimate_rests_on_earlier_episodes(cli, simulated):
    estimate = "run", *simulated, "--split", "dev", "--dry-run", "--json"
    assert cli(*estimate).json["tokens"] is None
    cli("run", *simulated, "--split", "train", "--limit", 2)
    assert cli(*estimate).json == {"dry_run": True, "episodes": 30, "tokens": 3000, "cost": None}
