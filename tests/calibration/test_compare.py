import json

import pytest

from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_dosing.errors import InputError
from memdose_eval.experiments.compare import compare_files, read_results


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        return compare_files(arguments, ReadOptions(), ReadReport())

    return run


def lines(records):
    return "\n".join(map(json.dumps, records))


def table(results):
    return "task_id,success\n" + "\n".join(f"{id},{won}" for id, won in results.items())


def test_the_public_ace_results_prove_no_gain(cli, samples):
    names = ("baseline", "skillbook-simple", "skillbook-recursive")
    arms = [f"{name}={samples}/paired-results/ace_tau2-airline_{name}.json" for name in names]
    found = list(cli("compare", *arms, "--json").json.values())
    assert [(arm["passes"], arm["episodes"], arm["tasks"]) for arm in found] == [
        (passes, 80, 20) for passes in (43, 39, 47)
    ]
    assert [arm["gain"] for arm in found] == [0, -5, 5]
    assert not any(arm["gain_proven"] for arm in found)
    assert found[1]["cost_unit"] == "usd"


def test_tasks_pair_by_id_and_the_rest_are_reported(cli, tmp_path):
    (tmp_path / "a.csv").write_text(table({n: n % 2 for n in range(21)} | {"x": ""}))
    (tmp_path / "b.csv").write_text(table(dict.fromkeys(range(19, -3, -1), 1)))
    done = cli("compare", "a=a.csv", "b=b.csv", "--json")
    a, b = done.json.values()
    assert (a["tgc"], b["gain"], b["fixed"], b["gain_proven"]) == (50, 50, 10, True)
    assert (a["unpaired"], a["unknown"], b["unpaired"]) == (["20"], 1, ["-1", "-2"])
    assert "another arm lacks" in done.err
    assert "A gain is proven for b." in cli("compare", "a=a.csv", "b=b.csv").out


def test_more_arms_need_more_evidence(compare):
    files = {"a_csv": table(dict.fromkeys(range(30), 0))}
    files["b_csv"] = table({n: int(n < 6) for n in range(30)})
    assert compare("a=a.csv", "b=b.csv", **files)["b"].versus.gain_proven
    assert not compare("a=a.csv", *(f"{n}=b.csv" for n in "bcdef"))["b"].versus.gain_proven


def test_appworld_evaluations_cluster_by_scenario_and_notice_a_missing_variant(compare):
    ids = [f"{scenario}_{n}" for scenario in ("pay", "mail") for n in (1, 2, 3)][:-1]
    individual = {id: {"success": id != "pay_1", "num_tests": 2, "passes": []} for id in ids}
    text = json.dumps({"aggregate": {}, "individual": individual})
    summary = compare("a=a.json", "b=a.json", a_json=text)["a"].summary
    assert (summary.scenarios, summary.tgc, summary.sgc) == (2, 80, 0)


def test_one_file_of_trial_lines_holds_several_arms(compare):
    text = lines(
        {"task": f"t{n}", "trial": trial, "batch": batch, "outcome_match": batch == 2}
        for n in range(3)
        for trial in (1, 2)
        for batch in (1, 2)
    )
    wiki = compare("empty=t.jsonl#1", "2=t.jsonl", t_jsonl=text)["2"]
    assert (wiki.versus.gain, wiki.summary.episodes) == (100, 6)
    with pytest.raises(InputError, match="holds the arms 1, 2"):
        compare("a=t.jsonl", "b=t.jsonl")


def test_run_logs_compare_with_outcome_files(compare):
    messages = [{"role": "user", "content": "Do it"}, {"role": "assistant", "content": "Done"}]
    runs = (
        {"task_id": n, "scenario_id": n // 2, "reward": 1, "messages": messages} for n in range(4)
    )
    files = {"a_csv": table(dict.fromkeys(range(4), 0)), "b_jsonl": lines(runs)}
    versus = compare("a=a.csv", "b=b.jsonl", **files)["b"].versus
    assert (versus.tasks, versus.scenarios, versus.gain) == (4, 2, 100)


def test_two_domains_can_share_a_task_id(compare):
    text = "task_id,domain,success\n0,airline,1\n0,retail,0"
    assert compare("a=a.csv", "b=a.csv", a_csv=text)["a"].summary.tasks == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a=a.csv"], "two or more"),
        (["a=a.csv", "a=a.csv"], "different names"),
        (["a.csv", "b=a.csv"], "NAME=PATH"),
        (["a=a.csv", "b=gone.csv"], "no such file"),
        (["a=a.csv", "b=gone.json"], "no such file"),
        (["a=a.csv", "b=other.csv"], "No task is in every arm"),
        (["a=a.csv", "b=junk.json"], "junk.json"),
        (["a=a.csv", "b=a.csv#x"], "no arm, batch or dose column"),
    ],
)
def test_bad_input_is_refused(compare, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(*arguments, a_csv=table({1: 1}), other_csv=table({2: 1}), junk_json="{oops")


@pytest.mark.parametrize(
    ("tokens", "cost", "expected"),
    [
        ("1.200", "1,25", (1200, 1.25)),
        ("1,200", "$1.250", (1200, 1.25)),
        ("1 200", "0,125", (1200, 0.125)),
        ("1.200,4", "1,000.50", (1200, 1000.5)),
        ("1200.0", "free", (1200, None)),
        ("1200", "1,250", "could be 1250 or 1.250"),
    ],
)
def test_amounts_are_read_as_people_write_them(tmp_path, tokens, cost, expected):
    path, report = tmp_path / "arm.csv", ReadReport()
    path.write_text(f"task_id;success;tokens;cost\nt;1;{tokens};{cost}\n")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_results(str(path), ReadOptions(), report)
        return
    (result,) = read_results(str(path), ReadOptions(), report)
    assert (result.outcome.tokens, result.outcome.cost) == expected
    assert bool(report.notes) == (None in expected)
