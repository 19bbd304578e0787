"""The questions that a variant fixed and broke, and intervals from little data, in runs with made-up answers."""

import csv
import json
import re

import numpy as np
import pytest
from made_up_runs import HOSTILE, Page, write_run

import qajax


def edited(folder, rows, **changes):
    result = json.loads((folder / "result.json").read_text()) | changes
    result["metrics"]["total"] = len(rows)
    (folder / "result.json").write_text(json.dumps(result))
    (folder / "predictions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def reader(folder, seed, marks, text=""):
    """Each mark is one question's: + is right, - is wrong, ~ is half right, and 0 is declined."""
    first = json.loads((write_run(folder, seed, 1, text=text) / "predictions.jsonl").read_text().partition("\n")[0])
    outcomes = {"+": ("gold", 1.0), "-": (text or "other", 0.0), "~": ("gold other", 0.5), "0": (None, 0.0)}
    rows = [
        first | {"id": f"q{index}", "answer": outcomes[mark][0], "f1": outcomes[mark][1], "exact": mark == "+"}
        for index, mark in enumerate(marks)
    ]
    data = {"source": "d", "questions": len(rows), "sha256": str(len(rows))}
    metrics = {"f1": 100 * np.mean([row["f1"] for row in rows])}
    edited(folder, rows, metrics=metrics, data=dict.fromkeys(("train", "holdout", "eval"), data))


def gpt(folder, seed, marks, metric):
    rows = [
        {"id": str(index), "texts": ["a", "b"], "options": ["yes", "no"], "gold": 0, "prediction": int(mark != "+")}
        for index, mark in enumerate(marks)
    ]
    values = [float(mark == "+") for mark in marks]
    data = {"source": "d", "sha256": "", **({} if metric == "bits_per_byte" else {"examples": len(rows)})}
    changes = {"metrics": {metric: np.mean(values)}, "data": dict.fromkeys(("train", "holdout", "eval"), data)}
    edited(write_run(folder, seed, 1, holdout=(0.4, 0.6)), rows, metric=metric, pseudo_values=values, **changes)


def study(folder, variants, write=reader, **settings):
    for name, by_seed in variants.items():
        for seed, marks in enumerate(by_seed):
            if marks:
                write(folder / name / f"seed-{seed}", seed, marks, **settings)
    (folder / "study.json").write_text(json.dumps({"format_version": 1, "variants": dict.fromkeys(variants)}))
    return folder


def ids(changes):
    return [each.id for each in changes]


def test_a_change_counts_if_most_seeds_show_it_and_none_contradicts_it(tmp_path):
    runs = {"a": ["--+--+-", "-0+--+-", "+-+-++-"], "b": ["++0+++~", "++0-++-", "++0--+-"]}
    comparison = qajax.compare(study(tmp_path, runs))
    changes = comparison.variants["b"].changes
    assert [ids(changes.fixed), ids(changes.broken), ids(changes.unsteady)] == [["q1", "q0"], ["q2"], ["q3", "q4"]]
    assert (changes.partial_credit, changes.by_chance) == (1, 1 / 4 + 3 / 8)
    assert comparison.variants["a"].changes is None
    assert json.loads(json.dumps(comparison.to_json()))["variants"]["b"]["changes"]["fixed"][0] == {
        "id": "q1",
        "question": "How much is ?",
        "golds": ["gold"],
        "baseline_answers": {"0": "other", "1": None, "2": "other"},
        "answers": dict.fromkeys("012", "gold"),
        "fixed_in": [0, 1, 2],
        "broken_in": [],
    }
    assert ["b", "3", "7", "2", "1", "0.6", "1", "1", "2", "1"] in map(str.split, str(comparison).splitlines())


def test_chance_accounts_for_what_noise_alone_fixes_and_breaks(tmp_path):
    rng = np.random.default_rng(0)
    ease = rng.random(1500)
    runs = {name: ["".join(np.where(rng.random(1500) < ease, "+", "-")) for _ in range(3)] for name in "ab"}
    changes = qajax.compare(study(tmp_path, runs)).variants["b"].changes
    assert [len(changes.fixed), len(changes.broken)] == pytest.approx([changes.by_chance] * 2, rel=0.2)
    assert len(changes.unsteady) > 3 * len(changes.fixed)


def test_only_seeds_that_finished_for_both_on_the_same_questions_are_compared(tmp_path):
    runs = {"a": ["-+", "-+", ""], "b": ["", "+-", "++"], "elsewhere": ["+++"] * 2, "failed": []}
    comparison = qajax.compare(study(tmp_path, runs))
    changes = comparison.variants["b"].changes
    assert (changes.seeds, ids(changes.fixed), ids(changes.broken), changes.by_chance) == ([1], ["q0"], ["q1"], None)
    assert comparison.variants["elsewhere"].changes is comparison.variants["failed"].changes is None
    assert "With one seed, a change cannot be told from noise." in str(comparison)
    assert re.search(r"\+0\.00 +one seed", str(comparison))


def test_a_report_says_what_it_cuts_and_keeps_the_datas_text_as_text(tmp_path):
    folder = study(tmp_path, {"a": ["-" * 40 + "+"] * 2, "b": ["+" * 40 + "-"] * 2}, text=HOSTILE + "long " * 99)
    for run in folder.glob("b/*"):
        (run / "config.yaml").write_text("loss: {weights: {span: 2}}")
    page, markdown = Page(qajax.report(folder)), (folder / "report.md").read_text(encoding="utf-8")
    for text in (page.text, markdown):
        assert all(part in text for part in ("What b fixed (40)", "What b broke (1)", "first 15 of 40", "are cut at"))
        assert ("q14" in text, "q15" in text, "q40" in text, "\x1b" in text) == (True, False, True, False)
    assert "script" not in page.tags
    assert not re.search(r"(?<!\\)[<`]", markdown)
    assert re.search(r"losses are not comparable: .* loss\.weights\.span", page.text)
    assert len(qajax.compare(folder).variants["b"].changes.fixed) == 40


@pytest.mark.parametrize("count", [4, 300])
def test_runs_that_agree_leave_room_for_what_so_few_questions_would_miss(tmp_path, count):
    comparison = qajax.compare(study(tmp_path, dict.fromkeys("ab", ("+" * count,) * 3)))
    variant = comparison.variants["b"]
    for found in (variant.difference, *(each.difference for each in variant.evaluations)):
        assert (1 - found.high / 100) ** count == pytest.approx(0.05)
        assert found.low == -found.high
    assert f"interval {found.low:+.2f} to {found.high:+.2f}" in comparison.verdicts["b"]
    assert ("too small to detect" in comparison.verdicts["b"]) == (count == 4)


def test_no_interval_passes_100_f1(tmp_path):
    folder = study(tmp_path, {"a": ["----"] * 2, "b": ["++++", "+---"]})
    assert "not comparable" not in Page(qajax.report(folder)).text
    _, row = csv.DictReader((folder / "report.csv").read_text().splitlines())
    assert [row[key] for key in ("difference", "95% low", "95% high")] == ["62.50", "-100.00", "100.00"]


def test_a_classifiers_examples_are_listed_with_their_options(tmp_path):
    comparison = qajax.compare(study(tmp_path, {"a": ["-+"] * 2, "b": ["++"] * 2}, gpt, metric="accuracy"))
    (change,) = comparison.variants["b"].changes.fixed
    assert (change.question, change.golds, change.baseline_answers[1]) == ("a / b", ["yes"], "no")
    assert (comparison.variants["b"].difference.low, comparison.variants["b"].difference.high) == (-1, 1)


def test_language_models_that_agree_have_no_interval_and_no_list(tmp_path):
    text = str(qajax.compare(study(tmp_path, dict.fromkeys("ab", ("-+",) * 2), gpt, metric="bits_per_byte")))
    assert all(part in text for part in ("no interval can be estimated", "no variation", "Nothing is listed"))
