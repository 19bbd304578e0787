"""Choosing passages and declining, with a ranker whose scores the text itself states, and with a real toy one."""

import json
import math
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import toy

import qajax
from qajax import QajaxError, Retrieved
from qajax.documents.language import is_english, is_english_question
from qajax.inference.decision import Decision
from qajax.metrics.reranking import DEFAULT_RERANKING, Reranking
from qajax.retrieval import choice
from qajax.retrieval.choice import choose_retriever
from qajax.retrieval.ranker import Ranker
from qajax.retrieval.retriever import Excerpt, Retriever

QUESTION = "What does Flo sell?"
ENOUGH, GAP = DEFAULT_RERANKING.enough_relevance, DEFAULT_RERANKING.widest_gap
penalty = Decision(threshold=0).penalty


@pytest.fixture
def scripted(monkeypatch):
    """The default ranker's stand-in. A passage's relevance is in `scores`, by the number of its shop."""
    script = SimpleNamespace(scores={}, loaded=[], weights="first")

    def relevance(question, passages):
        return np.array([script.scores.get(int(re.search(r"\d+", each)[0]), ENOUGH) for each in passages], float)

    def is_common(word):
        return word.isascii() and not word.startswith("zz")

    def load(name, revision, precision):
        if script.weights is None:
            raise QajaxError(f"{name}: there is no network.")
        script.loaded.append((name, revision))
        return SimpleNamespace(
            name=name, revision="abc", weights_sha256=script.weights, relevance=relevance, has_word=is_common
        )

    monkeypatch.delenv("QAJAX_RANKER")
    monkeypatch.setattr(choice, "Ranker", load)
    return script


@pytest.fixture(scope="module")
def shared_reader(run):
    return qajax.Reader.load(run.folder)


@pytest.fixture
def reader(shared_reader, monkeypatch):
    """It has a ranker that is trusted with the toy language."""
    return lambda: monkeypatch.setattr(shared_reader, "retriever", choose_retriever("named", "auto")) or shared_reader


def sources(retriever, texts, question=QUESTION, limit=3):
    collection = qajax.Reader.index(texts)
    return [
        each.document.source for each in retriever.suited_to(collection, limit).retrieve(question, collection, limit)
    ]


def test_the_ranker_orders_bm25s_shortlist_and_far_worse_passages_go_unread(scripted):
    size = DEFAULT_RERANKING.shortlist
    texts = {str(n): f"The shop {n} is open, and Flo is there." for n in range(size)}
    texts["99"] = "The shop 99 is the best, and BM25 does not find it."
    scripted.scores = dict.fromkeys(range(size), -9) | {99: 20, size - 1: 9, 4: 9 - GAP, 2: 8.9 - GAP}
    assert sources(choose_retriever("auto", "auto"), texts) == [str(size - 1), "4"]
    assert sources(choose_retriever("auto", "auto"), texts, limit=1) == [str(size - 1)]
    assert (
        sources(choose_retriever(None, "auto"), texts)
        == sources(choose_retriever("none", "auto"), texts)
        == ["0", "1", "2"]
    )


def test_a_sure_reader_declines_on_irrelevant_passages_and_no_relevance_makes_it_bolder(scripted, reader):
    texts, reader = {"a": "Shop 12 is open. Flo sells drums.", "b": "Shop 13 is open."}, reader()
    answers = []
    for relevance in (ENOUGH + 50, ENOUGH, ENOUGH - 50):
        scripted.scores = {12: relevance, 13: -99}
        answers.append(reader.ask(QUESTION, texts))
    high, enough, low = answers
    assert (high, high.answer, low.answer) == (enough, "drums", None)
    assert low.no_answer_score == pytest.approx(enough.no_answer_score + 50 * DEFAULT_RERANKING.weight)
    assert low.confidence < 0.01 < 0.5 < enough.confidence
    assert reader.ask(QUESTION, texts, threshold=math.inf).answer == "drums"
    assert reader.ask(QUESTION, texts["a"]).answer == "drums", "a given context is not judged"


@pytest.mark.parametrize(
    ("question", "is_unknown"),
    [
        ("Which port does PostgreSQL use?", True),
        ("which port does zzpostgres use", True),
        ("Which port does Redis use?", True),
        ("Which port does Val use?", True),
        ("Which ports do Valgrind's Tools use?", False),
        ("Which port does the Egyptian Cafe use?", False),
        ("Which port does Acme use?", False),
        ("Which Socket Does It Use?", False),
        ("Which socket do I use? Thanks", False),
        ("Which port does Archive use?", True),
    ],
)
def test_a_name_that_no_document_mentions_counts_against_an_answer(scripted, question, is_unknown):
    texts = {
        "archive/acme.txt": "The Valgrind tool 1 uses the port.",
        "b": "You may redistribute the 2 cafés that are in Egypt.",
    }
    excerpts = choose_retriever("auto", "auto").retrieve(question, qajax.Reader.index(texts), 3)
    assert {penalty(each) for each in excerpts} == {DEFAULT_RERANKING.unknown_name_penalty * is_unknown}


def test_a_document_that_is_left_out_mentions_nothing(scripted):
    collection = qajax.Reader.index({"a": f"{ENGLISH} It was Ada's.", "b": ENGLISH, "c": ENGLISH})
    found = [
        choose_retriever("auto", "auto").retrieve("What did Ada build?", collection.without(without), 1)
        for without in "ab"
    ]
    assert [penalty(each) for (each,) in found] == [DEFAULT_RERANKING.unknown_name_penalty, 0]


def contracts(count):
    """Each names its party in passage 0, and has a clause with its own number. BM25 ranks the last clause last."""
    filler = "It is the wish of both that all goes well. " * 8
    parties = [*["Acme"] * (count - 1), "Sonos"]
    clauses = [*["The law of the state governs the agreement"] * (count - 1), "The law of the land applies"]
    return {
        str(n): f"Part 0 is made with {party}. {filler}\n\nPart {n}. {clause}. {filler}"
        for n, (party, clause) in enumerate(zip(parties, clauses, strict=True), start=1)
    }


@pytest.mark.parametrize("count", [2, 3 * DEFAULT_RERANKING.shortlist])
def test_the_document_that_a_question_names_wins_over_like_clauses_in_others(scripted, count):
    scripted.scores = dict.fromkeys(range(count), 3) | {0: -9, count: 2}
    collection, retriever = qajax.Reader.index(contracts(count)), choose_retriever("auto", "auto")
    named, other, *_ = retriever.retrieve("Which law governs the agreement with Sonos?", collection, 3)
    assert (named.document.source, penalty(named), "law" in named.text) == (str(count), 0, True)
    assert (other.document.source, penalty(other)) == ("1", ENOUGH - 3 + DEFAULT_RERANKING.other_document_penalty)
    for question in ("Which law governs the agreement?", "Which law governs the agreement of Acme and Sonos?"):
        (first,) = retriever.retrieve(question, collection, 1)
        assert (first.document.source, penalty(first)) == ("1", 0), "no one document is named"


def test_a_relevant_passage_is_read_although_only_another_document_has_the_name(scripted):
    scripted.scores = {1: -9, 30: ENOUGH + DEFAULT_RERANKING.other_document_penalty}
    texts = {"about": "Acme is the number 1 shop in the town.", "policy": "We give a refund for up to 30 days."}
    (found,) = choose_retriever("auto", "auto").retrieve("How long does Acme refund?", qajax.Reader.index(texts), 3)
    assert (found.document.source, penalty(found)) == ("policy", 0)


def test_settings_that_were_stored_without_a_penalty_for_other_documents_rank_as_they_did(scripted):
    count, retriever = 3 * DEFAULT_RERANKING.shortlist, choose_retriever("auto", "auto")
    retriever = replace(
        retriever, settings=Reranking(**DEFAULT_RERANKING.model_dump(exclude={"other_document_penalty"}))
    )
    scripted.scores = dict.fromkeys(range(count), 3) | {0: -9, count: 9}
    assert sources(retriever, contracts(count), "Which law governs the agreement with Sonos?") == ["1", "2", "3"]


def test_retrieved_passages_keep_their_sources_and_bm25_drops_none(scripted, shared_reader):
    found = [Retrieved(f"Flo, Flo. Shop {n} is open.", "wiki") for n in range(30)]
    found.append(Retrieved("Shop 70 is open. Ada sells drums.", "ledger"))
    assert sources(choose_retriever(None, "auto"), found) == ["wiki"] * 30 + ["ledger"]
    scripted.scores = {70: ENOUGH + GAP + 1}
    assert sources(choose_retriever("named", "auto"), found) == ["ledger"]
    answer = shared_reader.ask("What does Ada sell?", found[-2:])
    assert (answer.answer, answer.source, answer.start) == ("drums", "ledger", found[-1].text.index("drums"))
    with pytest.raises(QajaxError, match="limit is 1,000"):
        shared_reader.ask(QUESTION, found * 40)


ENGLISH = "The mill 1 was built in 1841, and it ground corn for the town until the canal closed."
FOREIGN = {
    "Wann wurde die Mühle gebaut?": "Die Mühle 2 wurde 1841 in Bern gebaut, was so an der Aare selten war.",
    "Wanneer is de molen gebouwd?": "De molen 3 is in 1841 of 1842 gebouwd en was tot 1952 in bedrijf over de rivier.",
    "Når blev møllen bygget?": "Møllen 4 blev bygget i 1841 for at male korn, og den er to gange brændt.",
    "Quand le moulin a-t-il été bâti ?": "Le moulin 5 a été bâti en 1841 par un meunier, on ne sait pas pour qui.",
    "磨坊是什么时候建的？": "磨坊 6 建于1841年，一直使用到运河关闭。",
}


@pytest.mark.parametrize("question", FOREIGN)
def test_the_default_ranker_leaves_other_languages_to_bm25(scripted, question):
    assert not is_english([FOREIGN[question]])
    foreign = {"1": FOREIGN[question], "2": FOREIGN[question].replace("1841", "1900")}
    assert sources(choose_retriever("auto", "auto"), foreign, question, 1) == ["1"]
    assert not scripted.loaded, "it is not even downloaded"
    assert not is_english_question(question, [ENGLISH], {"is", "de", "die", "a", "t", "il", "le"}.__contains__)


@pytest.mark.parametrize("others", [1, 5, DEFAULT_RERANKING.shortlist - 1, 30])
def test_without_the_ranker_bm25_ranks_a_collection_of_any_size(scripted, others):
    question = "Wann wurde die Mühle gebaut?"
    texts = {str(n): f"Der Kanal {n} ist lang." for n in range(others)} | {"mill": FOREIGN[question]}
    assert sources(choose_retriever("auto", "auto"), texts, question, 1) == ["mill"]


def test_english_questions_may_be_keywords():
    assert is_english([ENGLISH])
    assert is_english_question("Who owned Harrowgate?", [ENGLISH], lambda word: False)
    assert is_english_question("Canal closure year", [ENGLISH], {"closure", "year"}.__contains__)


@pytest.mark.parametrize("name", ["auto", "named"])
def test_a_ranker_that_cannot_be_fetched_is_an_error_that_says_how_to_do_without(scripted, name):
    scripted.weights, texts = None, {"a": ENGLISH, "b": ENGLISH}
    with pytest.raises(QajaxError, match=r"(?s)no network.*--ranker none.*ranker=None"):
        sources(choose_retriever(name, "auto"), texts)
    assert sources(choose_retriever("none", "auto"), texts) == ["a", "b"]


def test_a_failed_download_is_tried_again(scripted):
    scripted.weights, retriever, texts = None, choose_retriever("auto", "auto"), {"a": ENGLISH, "b": f"2. {ENGLISH}"}
    with pytest.raises(QajaxError):
        sources(retriever, texts)
    scripted.weights, scripted.scores = "first", {2: ENOUGH + 1}
    assert sources(retriever, texts) == ["b", "a"]


def test_a_calibration_keeps_its_ranking(scripted, shared_reader, tmp_path, monkeypatch):
    rows = [{"question": q.text, "context": q.context, "answers": q.golds} for q in toy.shop_questions(3, first=100)]
    model = qajax.calibrate(shared_reader.model, rows, level="document", ranker="named", passages=1)
    fitted = qajax.load(qajax.export(model, tmp_path)).calibrations["document"]
    assert (fitted.reranking.ranker, fitted.reranking.weights_sha256) == ("named", "first")

    monkeypatch.setattr(choice, "DEFAULT_RERANKING", DEFAULT_RERANKING.model_copy(update={"weight": 99}))
    texts, reader = {"a": "Shop 12 is open. Flo sells drums.", "b": "Shop 13 is open."}, qajax.Reader(model)
    assert reader.ask(QUESTION, texts).calibrated
    assert (reader.retriever.settings.weight, scripted.loaded[-1]) == (DEFAULT_RERANKING.weight, ("named", "abc"))
    assert not reader.ask(QUESTION, [Retrieved(text) for text in texts.values()]).calibrated
    assert [choose_retriever(name, "auto", fitted).ranks_as(fitted.reranking) for name in ("a-copy", None)] == [
        True,
        False,
    ]

    scripted.weights = "second"
    assert not choose_retriever("another", "auto", fitted).ranks_as(fitted.reranking)
    with pytest.raises(QajaxError, match=r"(?s)calibrated with a ranker.*weights have changed.*--ranker none"):
        sources(choose_retriever("auto", "auto", fitted), texts)

    from_bm25 = choose_retriever("auto", "auto", fitted.model_copy(update={"reranking": None}))
    assert (from_bm25.settings, from_bm25.ranks_as(None)) == (None, True)


class Last(Retriever):
    def __init__(self, relevance, count=1):
        self.relevance, self.count = relevance, count

    def retrieve(self, question, collection, limit):
        return [Excerpt.of(each)._replace(relevance=self.relevance) for each in collection.passages[::-1][: self.count]]


def test_a_retriever_of_ones_own_chooses_what_is_read_and_its_doubt_makes_the_reader_decline(shared_reader):
    def ask(retriever):
        runners = [shared_reader.predictor.runner]
        return qajax.Reader(shared_reader.model, retriever=retriever, runners=runners).ask(QUESTION, texts)

    texts = {"a": "Shop 12 is open. Flo sells drums.", "b": "Shop 13 is open. Flo sells boats."}
    assert ask(Last(0)).answer == "boats"
    for doubting in (Last(-50), Last(-math.inf), Last(math.nan), Last(0, count=0)):
        answer = ask(doubting)
        assert (answer.answer, answer.confidence) == (None, pytest.approx(0, abs=1e-6))


def test_a_short_text_is_read_as_bm25_was_calibrated_only_if_bm25_is_the_retriever(scripted):
    short, retrievers = (
        qajax.Reader.index(ENGLISH),
        (choose_retriever(None, "auto"), choose_retriever("named", "auto"), Last(0)),
    )
    assert [each.suited_to(short, 3).ranks_as(None) for each in retrievers] == [True, False, False]
    assert not any(each.suited_to(short, 3).ranks_as(retrievers[1].settings) for each in retrievers)


def test_a_real_ranker_scores_a_long_passage_by_its_best_window_whatever_is_beside_it(ranker_folder):
    ranker, long = Ranker(str(ranker_folder)), "Flo sells drums. " * 40 + "Shop is open. " * 40
    together = ranker.relevance(QUESTION, ["Ada sells boats.", long, " "])
    assert together[0] == ranker.relevance(QUESTION, ["Ada sells boats."])[0] != together[1]
    assert together[1] >= ranker.relevance(QUESTION, ["Flo sells drums. " * 40]).min() > together[2] == -math.inf


@pytest.fixture
def labelled(tmp_path_factory):
    """Makes rankers that have the same weights, and differ only in the names of their labels."""

    def make(*names):
        def add_head(weights):
            rows = weights["albert.pooler.weight"][: len(names) or 2]
            weights |= {"classifier.weight": rows, "classifier.bias": np.arange(len(rows), dtype=np.float32)}

        labels = {"id2label": dict(reversed([*enumerate(names)]))} if names else {}
        return Ranker(str(toy.write_checkpoint(tmp_path_factory.mktemp("ranker"), add_head, **labels)))

    return make


@pytest.mark.parametrize(
    ("names", "sign"),
    [
        (("LABEL_0", "LABEL_1"), 1),
        (("not_relevant", "relevant"), 1),
        (("other", "Match"), 1),
        (("relevant", "irrelevant"), -1),
        (("Relevant", "Not Relevant"), -1),
        (("true", "false"), -1),
        (("keep", "non-relevant"), -1),
        (("score",), 1),
        (("irrelevant",), -1),
    ],
    ids=str,
)
def test_the_names_of_a_rankers_labels_say_which_is_relevant(labelled, names, sign):
    usual, named = labelled() if names[1:] else labelled("LABEL_0"), labelled(*names)
    expected, found = (each.relevance(QUESTION, ["Flo sells drums."])[0] for each in (usual, named))
    assert found == sign * expected != 0
    # A calibration knows its ranker by this, and must not outlive a reversal of the scores.
    assert (named.weights_sha256 == usual.weights_sha256) == (sign == 1)


def test_a_lone_score_keeps_its_sign_under_its_default_name(labelled):
    assert labelled("LABEL_0").weights_sha256 == labelled("relevant").weights_sha256


@pytest.mark.parametrize("names", [("cat", "dog"), ("relevant", "positive")], ids=str)
def test_labels_that_do_not_say_which_is_relevant_are_refused(labelled, names):
    with pytest.raises(QajaxError, match=f"labels are '{names[0]}' and '{names[1]}', which do not say"):
        labelled(*names)


def test_a_model_that_is_no_ranker_is_refused(checkpoint, ranker_folder, tmp_path):
    with pytest.raises(QajaxError, match="no head that scores a pair"):
        Ranker(str(checkpoint))
    shutil.copytree(ranker_folder, tmp_path / "nli")
    (tmp_path / "nli/config.json").write_text(json.dumps(toy.CONFIG | {"id2label": dict.fromkeys("012", "")}))
    with pytest.raises(QajaxError, match="has 3 labels"):
        Ranker(str(tmp_path / "nli"))
