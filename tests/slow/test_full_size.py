from itertools import compress

import pytest
from oracle import decode_gold_labels

import qajax
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.sources import read_questions
from qajax.data.qa.word_edges import is_whole
from qajax.data.tokenizers.glove import read_glove
from qajax.data.tokenizers.vocabulary import Vocabulary
from qajax.runs.plan import make_plan
from qajax.tasks.span_qa import scoring

pytestmark = pytest.mark.slow


def test_all_of_squad_trains_in_a_handful_of_well_filled_shapes(squad_folder):
    overrides = {"data.train": squad_folder / "train-v2.0-part.json.gz", "data.eval": None}
    summary = make_plan(qajax.load_config("albert-squad2", overrides)).summary
    print(summary["batches"])
    assert summary["batches"]["real_token_share"] >= 0.9
    assert len(summary["batches"]["bucket_lengths"]) <= 8
    assert summary["batches"]["unreachable_answers"] == 0
    assert summary["data"]["holdout"]["unanswerable"] > 500


@pytest.mark.parametrize("name", ["bidaf-squad1", "docqa-shared-norm"])
def test_all_of_squad_1_is_sampled_without_losing_an_answer(squad_folder, glove_file, name):
    overrides = {"data.train": squad_folder / "train-v1.1.json.gz", "data.eval": None, "data.glove": glove_file}
    summary = make_plan(qajax.load_config(name, overrides)).summary
    print(summary["batches"])
    assert summary["batches"]["examples"] >= summary["data"]["train"]["questions"]
    assert len(summary["batches"]["bucket_lengths"]) <= 8


def test_gold_spans_survive_word_windows_on_all_of_dev(squad_folder, glove_file):
    dev, config = read_questions(squad_folder / "dev-v1.1.json.gz"), qajax.load_config("bidaf-squad1-paper")
    windows = cut_windows(dev.questions, Vocabulary(read_glove(str(glove_file))), config.windows)
    predictions = decode_gold_labels(windows, config.decoding)
    assert scoring.squad_metrics(dev, predictions, threshold=0)["f1"] == pytest.approx(99.7929, abs=1e-4)
    # An answer is never part of a word, and 34 offsets point inside one, such as to the "28" in "11:28".
    whole = [is_whole(each.context, each.answers[0].start, each.answers[0].end) for each in dev.questions]
    figures = scoring.squad_metrics(
        dev.with_questions([*compress(dev.questions, whole)]), [*compress(predictions, whole)], threshold=0
    )
    assert (figures["exact"], len(whole) - figures["total"]) == (100, 34)
