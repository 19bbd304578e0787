"""A decline names the language as its cause only if the model knows English alone, and a text is surely not."""

import csv
import json
from dataclasses import replace

import pytest
import toy
from tokenizers import Tokenizer, models

import qajax
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.huggingface.hub import fetch_files
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.inference.reasons import ENGLISH_PROBE, FOREIGN_PROBES, DeclineReasons, is_english_vocabulary
from qajax.retrieval.retriever import Excerpt

ENGLISH = "The mill was built in 1841 by Ada Byrne, and it still stands on the bank of the river."
FOREIGN = {
    "German": "Die Mühle wurde im Jahr 1841 von Ada Byrne gebaut und steht noch heute am Ufer des Flusses. Sie ist "
    "nicht mehr in Betrieb, aber man kann sie an jedem Sonntag besichtigen.",
    "French": "Le moulin a été construit en 1841 par Ada Byrne, et il se trouve toujours au bord de la rivière. Il ne "
    "fonctionne plus, mais on peut le visiter tous les dimanches.",
    "Russian": "Мельница была построена в 1841 году и до сих пор стоит на берегу реки. Она больше не работает, но её "
    "можно посетить каждое воскресенье, если погода будет хорошей.",
    "Mandarin": "这座磨坊建于1841年，至今仍然矗立在河边。它已经不再运转，但是每个星期天都可以参观。",
    "Arabic": "بنيت الطاحونة في عام 1841 وما زالت قائمة على ضفة النهر. لم تعد تعمل ولكن يمكن زيارتها في كل يوم أحد من "
    "الصباح إلى المساء.",
}
NOT_FOREIGN = [
    ENGLISH,
    "",
    "Guten Tag.",
    "Giuseppe Verdi, Antonio Vivaldi, Gioachino Rossini, Vincenzo Bellini, Gaetano Donizetti, Arcangelo Corelli.",
    "quercus robur\nfagus sylvatica\nbetula pendula\nalnus glutinosa\nfraxinus excelsior\ntilia cordata",
    "| sku | qty | eur |\n|---|---|---|\n| espresso | 2 | 3.50 |\n| cappuccino | 1 | 4.20 |\n| tiramisu | 3 | 6.00 |",
    "def fill(opa, opb):\n    # pad opa.\n    dif = prec - len(opa)\n    if dif > 0: opa = pad * dif\n    del tmp, buf",
]
FOREIGN_QUESTIONS = [
    "Wann wurde die Mühle gebaut?",
    "¿Cuándo se construyó el molino?",
    "Когда была построена мельница?",
    "磨坊是什么时候建的？",
]
ENGLISH_QUESTIONS = ["Who built the Mühle?", "pembrolizumab nivolumab dosing?", "kubectl etcd port", "Ada Byrne", "?"]


def with_words(*words):
    """The toy tokenizer, whose vocabulary also holds `words` whole."""
    tokenizer = Tokenizer.from_str(definition := toy.tokenizer_definition())
    pieces = [*map(tuple, json.loads(definition)["model"]["vocab"]), *((f"▁{word}", -1.0) for word in words)]
    tokenizer.model = models.Unigram(pieces, unk_id=1)
    return SubwordTokenizer(tokenizer.to_str())


@pytest.fixture(scope="module")
def english(run):
    """A model with an English vocabulary, which declines every question."""
    return replace(qajax.load(run.folder), tokenizer=with_words(*ENGLISH_PROBE), threshold=-1e9)


@pytest.fixture(scope="module")
def reader(english):
    return qajax.Reader(english)


def check_reasons(tokenizer):
    def reason(question, text):
        return DeclineReasons([tokenizer]).reason(question, [Excerpt.whole(text)])

    for language, text in FOREIGN.items():
        assert f"the text is in {language}: try" in reason("When?", text)
    for question in FOREIGN_QUESTIONS:
        assert "the question is in another language" in reason(question, ENGLISH)
    assert [text for text in NOT_FOREIGN if reason("When?", text)] == []
    assert [question for question in ENGLISH_QUESTIONS if reason(question, ENGLISH)] == []


def test_only_prose_and_questions_in_other_languages_are_blamed(english):
    check_reasons(english.tokenizer)


def test_an_answer_has_no_reason(reader):
    declined, answered = (reader.ask("When?", FOREIGN["German"], threshold=each) for each in (None, 1e9))
    assert ("deepset/xlm-roberta-base-squad2" in declined.reason, answered.reason) == (True, None)


def test_a_foreign_document_is_named_though_no_passage_of_it_is_read(reader):
    texts = {"mill": ENGLISH, "mühle": FOREIGN["German"], "moulin": FOREIGN["French"]}
    answer = reader.ask("Who built it?", texts, passages=1)
    assert {each.source for each in answer.candidates} == {"mill"}
    assert "and mühle is in German and moulin is in French:" in answer.reason


def test_a_foreign_passage_of_an_english_document_is_named_if_it_is_read(reader):
    texts = {"guide": "\n\n".join([ENGLISH * 5] * 9 + [f"{FOREIGN['German']} " * 2] + [ENGLISH * 5] * 9)}
    assert "part of guide is in German" in reader.ask("Sonntag?", texts, passages=1).reason
    assert reader.ask("Who built it?", texts, passages=1).reason is None


def test_no_claim_is_made_for_a_model_that_may_know_the_language(english, word_runs):
    german = FOREIGN_PROBES[0].replace("ä", "a").replace("ö", "o").split()  # The toy tokenizer strips accents.
    others = [replace(english, tokenizer=with_words(*words)) for words in (german, [*german, *ENGLISH_PROBE])]
    others.append(replace(qajax.load(word_runs("bidaf").folder), threshold=-1e9))
    for model in (*others, *([english, other] for other in others)):
        answer = qajax.Reader(model).ask("When?", FOREIGN["German"])
        assert (answer.answer, answer.reason) == (None, None)
    assert qajax.Reader([english, english]).ask("When?", FOREIGN["German"]).reason


def test_the_commands_give_the_reason(cli, english, tmp_path):
    model, text, data = qajax.export(english, tmp_path / "model"), tmp_path / "de.txt", tmp_path / "data.json"
    text.write_text(FOREIGN["German"], encoding="utf-8")
    printed = cli("ask", "When?", text, "--model", model, "--out", tmp_path / "a.csv").out
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (printed, "de.txt is in German" in printed) == (f"{row['reason']}\n", True)
    assert json.loads(cli("ask", "When?", text, "--model", model, "--json").out)["reason"] == row["reason"]

    data.write_text(json.dumps([{"question": "When?", "context": each} for each in (ENGLISH, FOREIGN["French"])]))
    assert "1 of the questions: No answer" in cli("predict", model, data, "--out", tmp_path / "p.json").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_english"),
    [
        ("deepset/roberta-base-squad2", True),
        ("albert/albert-base-v2", True),
        ("google-bert/bert-base-uncased", True),
        ("answerdotai/ModernBERT-base", True),
        ("google-bert/bert-base-multilingual-cased", False),
        ("FacebookAI/xlm-roberta-base", False),
        ("google-bert/bert-base-german-cased", False),
        ("google-bert/bert-base-chinese", False),
    ],
)
def test_real_vocabularies(name, is_english):
    tokenizer = read_tokenizer(fetch_files(name, None, False, None).folder, name)
    assert is_english_vocabulary(tokenizer) == is_english
    # ModernBERT's vocabulary holds so many common German words that a short German text gets no reason.
    if is_english and "ModernBERT" not in name:
        check_reasons(tokenizer)
