import json
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.metrics.squad import best_in_hindsight, normalized_words, same_words, score, score_answer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The well-known U.S.", ["wellknown", "us"]),
        ("the-end", ["theend"]),
        ("an  Émigré’s a–b", ["émigré’s", "–b"]),
    ],
)
def test_normalization(text, words):
    assert normalized_words(text) == words


@pytest.mark.parametrize(
    ("prediction", "golds", "version", "expected"),
    [
        ("red red boat", ["red boat", "a sail"], "", (0, 0.8)),
        ("The Boat!", ["ship", "boat"], "", (1, 1)),
        ("", [], "", (1, 1)),
        ("the", [], "", (1, 1)),
        ("boat", [], "", (0, 0)),
        ("", ["boat", "."], "", (0, 0)),
        ("", ["."], "", (1, 1)),
        ("", ["."], "1.1", (1, 0)),
    ],
)
def test_marks(prediction, golds, version, expected):
    assert score_answer(prediction, golds, version) == pytest.approx(expected)


def test_a_score_must_exceed_the_threshold_to_abstain():
    golds, predictions = {"a": ["x"], "b": []}, {"a": "x", "b": "y"}
    figures = score(golds, predictions, no_answer_scores={"a": 1.0, "b": 1.01})
    assert (figures["HasAns_f1"], figures["NoAns_f1"]) == (100, 100)


def test_a_missing_prediction_scores_zero_and_stays_in_the_total():
    figures = score({"a": ["x"], "b": []}, {"a": "x"})
    assert (figures["exact"], figures["exact_match"], figures["total"]) == (50, 50, 2)


@pytest.mark.parametrize(
    ("gold", "prediction", "expected"),
    [
        ("青山镇的工匠", "青山镇的工匠建造。", 600 / 7),
        ("1902年", "1903年", 50),
        ("コーヒー", "コー", 200 / 3),
        ("แมว", "แมวดำ", 75),
    ],
)
def test_text_without_spaces_also_gets_a_character_f1(gold, prediction, expected):
    figures = score({"a": [gold]}, {"a": prediction}, "1.1")
    assert (figures["f1"], figures["character_f1"]) == (0, pytest.approx(expected))


def test_the_character_f1_counts_abstentions_as_the_official_figure_does():
    golds, predictions = {"a": ["工匠"], "b": [], "c": ["石桥"], "d": ["山"]}, {"a": "工匠", "b": "山", "c": "石桥"}
    assert score(golds, predictions, no_answer_scores={"a": 0, "b": 2, "c": 2})["character_f1"] == 50


def test_a_stray_chinese_answer_earns_english_data_no_character_f1():
    golds = {str(number): ["boat"] for number in range(99)} | {"stray": ["元朝"]}
    assert "character_f1" not in score(golds, dict.fromkeys(golds, "boat"))


def test_the_official_search_may_stop_inside_a_tie():
    golds, predictions = {"a": ["x"], "b": []}, {"a": "x", "b": "the"}
    assert best_in_hindsight(golds, predictions, {"a": 0.3, "b": 0.3})["best_f1"] == 100
    assert best_in_hindsight(golds, predictions, {"b": 0.3, "a": 0.3})["best_f1"] == 50


def test_published_predictions_score_as_the_official_scripts_scored_them(squad_folder, cli):
    folder = squad_folder / "published-predictions"
    official = json.loads((folder / "official-scores.json").read_text())
    assert len(official) == 5
    for name, expected in official.items():
        predictions, _, scores = name.partition(" with ")
        options = ["--na-probs", folder / f"{scores}.json.gz"] if scores else []
        data = squad_folder / f"dev-{predictions[:4]}.json.gz"
        figures = json.loads(cli("score", data, folder / f"{predictions}.json.gz", "--json", *options).out)
        assert {key: figures[key] for key in expected} == pytest.approx(expected, rel=0, abs=1e-9)


PIECES = st.sampled_from(
    ["a", "An", "the", "mill", "M", "7", " ", "\u00a0", ".", "-", "\u2013", "\u0130", "\u212a", "k", "\u00e9", "\ud83d"]
)


@given(st.lists(st.lists(PIECES, max_size=4).map("".join), min_size=1, max_size=30))
def test_the_quick_comparison_agrees_with_normalizing_every_text(texts):
    without_punctuation = ["".join(c for c in text.lower() if c not in string.punctuation) for text in texts]
    words = [re.sub(r"\b(a|an|the)\b", " ", text).split() for text in without_punctuation]
    assert [*map(normalized_words, texts)] == words
    assert same_words(texts[0], texts) == [each == words[0] for each in words]
