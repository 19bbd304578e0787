"""Comparisons and reports of runs whose every score is made up, so that the right answer is known."""

import base64
import csv
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_runs import HOSTILE, Page, write_run

import qajax
from qajax import QajaxError
from qajax.files.spreadsheets import as_csv
from qajax.studies import breakdown
from qajax.studies.tables import Table, as_markdown, number


@pytest.fixture
def study(tmp_path):
    def written(rights, **outline):
        for name, (by_seed, settings) in rights.items():
            for seed, right in enumerate(by_seed):
                write_run(tmp_path / name / f"seed-{seed}", seed, right, **settings)
        manifest = {"format_version": 1, "variants": dict.fromkeys(rights), **outline}
        (tmp_path / "study.json").write_text(json.dumps(manifest))
        return tmp_path

    return written


def test_seeds_are_paired_and_the_verdict_follows_the_interval(study):
    comparison = qajax.compare(
        study(
            {
                "control": ((4, 10, 16), {}),
                "better": ((7, 13, 20), {"holdout": (65, 70)}),
                "noisy": ((8, 8, 17), {"holdout": (20, 50), "steps": 5}),
                "worse": ((1, 6, 13), {}),
                "same": ((4, 10, 16), {}),
                "alone": ((9,), {}),
                "elsewhere": ((4, 10, 16), {"questions": "other"}),
            },
            published={"better": 80.5},
        )
    )
    better, noisy, verdicts = comparison.variants["better"], comparison.variants["noisy"], comparison.verdicts
    assert (better.scores, better.published) == ({0: 35, 1: 65, 2: 100}, 80.5)
    assert (better.difference.mean, better.difference.low) == pytest.approx((16.667, 16.667 - 4.303 * 1.667), abs=0.01)
    assert [(each.step, each.baseline_step, each.difference.mean) for each in noisy.evaluations] == [
        (5, 10, -20),
        (10, 20, -10),
    ]
    assert comparison.target_f1 == 60
    assert (better.training_seconds, better.reached_target, better.seconds_to_target) == (101, 3, 50)
    assert (noisy.reached_target, noisy.seconds_to_target) == (0, None)
    assert verdicts["better"].startswith("better is better than control by 16.67 F1")
    assert verdicts["worse"].startswith("worse is worse than control by 16.67 F1")
    assert verdicts["noisy"].startswith("The data cannot tell noisy and control apart")
    assert "the same throughout" in verdicts["same"]
    assert "one seed cannot tell" in verdicts["alone"]
    assert "different questions" in verdicts["elsewhere"]
    assert "alone, seed 2: not run yet." in str(comparison)
    json.dumps(comparison.to_json(), allow_nan=False)


def test_a_collapsed_run_counts_and_is_flagged(study):
    comparison = qajax.compare(
        study({"a": ((9, 9, 9), {}), "b": ((9, 0, 9), {}), "c": ((9,), {"symptoms": ["flat."]})})
    )
    assert comparison.variants["b"].mean == 30
    assert list(comparison.variants["b"].collapsed) == [1]
    assert "1 collapsed, and still count" in comparison.verdicts["b"]
    assert "c, seed 0, collapsed: flat." in str(comparison)


def test_without_evaluation_data_the_kept_checkpoints_are_compared_on_the_holdout(study):
    comparison = qajax.compare(
        study({"a": ((1, 1), {"questions": ""}), "b": ((1, 1), {"questions": "", "holdout": (70, 63)})})
    )
    assert (comparison.split, comparison.variants["b"].difference.mean) == ("holdout", 3)


def test_two_runs_of_a_variant_cannot_share_a_seed(tmp_path):
    with pytest.raises(QajaxError, match="both have seed 0"):
        qajax.compare({"a": [write_run(tmp_path / name, 0, 1) for name in "xy"]})


def test_text_from_the_data_stays_text_and_the_page_needs_nothing_else(tmp_path):
    folder = write_run(tmp_path / HOSTILE.replace("/", ""), 0, 5, text=HOSTILE)
    page = Page(qajax.report(folder))
    assert not page.tags & {"script", "link", "iframe"}
    assert HOSTILE.replace("\x1b", "\\x1b") + " gold other" in page.text
    assert "\x1b" not in page.text
    links = [value for name, value in page.attributes if name in ("src", "href", "onerror")]
    assert len(links) == 3
    for link in links:
        svg = ElementTree.fromstring(base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")))
        assert any("<script>alert" in text and "$a$" in text for text in svg.itertext())
    assert not re.search(r"(?<!\\)[<`]", (folder / "report.md").read_text(encoding="utf-8"))
    assert list(csv.reader((folder / "report.csv").read_text().splitlines()))[1][0].startswith("'=1+1")


@pytest.mark.parametrize("text", ["=A1", "+1", "-1+2", "@SUM(1)", "\t=A1", "\r=A1", " =A1", "＝A1"])
def test_no_text_becomes_a_formula_while_figures_stay_numbers(text):
    (row,) = csv.reader(as_csv([[text, number(-1.5)]]).splitlines())
    assert (row[0][0], row[1]) == ("'", "-1.50")


def test_a_cell_cannot_leave_its_markdown_row():
    assert as_markdown(Table("t", ["a_b"], [["x|y\n_z_"]])).splitlines()[2:] == [
        "| a_b |",
        "| --- |",
        r"| x\|y \_z\_ |",
    ]


def test_the_threshold_curve_meets_the_official_scores(run):
    rows = [json.loads(line) for line in (run.folder / "predictions.jsonl").read_text().splitlines()]
    thresholds = np.array([run.result["threshold"], run.metrics["best_f1_thresh"], -np.inf])
    expected = [run.metrics[key] for key in ("f1", "best_f1", "always_abstain_f1")]
    assert breakdown.f1_at(rows, thresholds) == pytest.approx(expected)


def test_breakdowns_and_errors(study):
    page = Page(qajax.report(study({"a": ((1, 3), {})})))
    assert "how many10015.00" in page.text
    assert "who1005.00" in page.text
    row = {"context": "abcdef", "golds": ["bcd"], "gold_starts": [1], "answer": "de", "f1": 0, "no_answer_score": 0}
    (mistake,) = breakdown.worst_mistakes([row | {"best_span": {"start": 3, "end": 5}}], 1)
    assert mistake.passage == [("a", 0, 0), ("bc", 1, 0), ("d", 1, 1), ("e", 0, 1), ("f", 0, 0)]


def test_only_an_earlier_report_is_replaced_unasked(study):
    folder = study({"a": ((1,), {})})
    (folder / "report.md").write_text("mine")
    with pytest.raises(QajaxError, match=r"report\.md: may hold your own work"):
        qajax.report(folder)
    assert qajax.report(folder, overwrite=True).read_bytes() == qajax.report(folder).read_bytes()


@pytest.mark.parametrize("name", ["report.md", "report.csv", "report.html"])
def test_a_report_that_was_edited_is_left_whole(study, name):
    folder = study({"a": ((1,), {}), "b": ((2,), {})})
    qajax.report(folder)
    first = (folder / "report.md").read_bytes()
    qajax.report(folder, baseline="b")
    assert (folder / "report.md").read_bytes() != first
    with (folder / name).open("a") as file:
        file.write("My conclusions.")
    before = {path: path.read_bytes() for path in folder.glob("report.*")}
    with pytest.raises(QajaxError, match=f"{name}: may hold your own work.*--overwrite"):
        qajax.report(folder)
    assert {path: path.read_bytes() for path in before} == before


def test_an_unfinished_run_has_a_report_of_its_curves(tmp_path):
    folder = write_run(tmp_path / "run", 0, 1)
    (folder / "result.json").unlink()
    assert "unfinished, at step 20" in Page(qajax.report(folder)).text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a/seed-0/predictions.jsonl", '{"id"', r"predictions\.jsonl, line 1: is damaged"),
        ("a/seed-0/predictions.jsonl", "", "has 0 lines, but result.json counts 200"),
        ("a/seed-0/result.json", "[]", r"result\.json: is damaged"),
        ("study.json", '{"format_version": 1, "variants": {"../x": null}}', "cannot name a variant's folder"),
        ("study.json", '{"format_version": 9}', "newer qajax"),
    ],
)
def test_a_damaged_file_is_named(study, name, content, message):
    folder = study({"a": ((1,), {})})
    (folder / name).write_text(content)
    with pytest.raises(QajaxError, match=message):
        qajax.report(folder)
