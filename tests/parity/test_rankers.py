"""Cross-encoders against transformers, and the default ranker at work."""

import numpy as np
import pytest
import toy

import qajax
from qajax.metrics.reranking import DEFAULT_RERANKING
from qajax.retrieval.ranker import Ranker

SIZES = {"vocab_size": 128, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24, "pad_token_id": 0}
MILL = "The mill at Harrow was built in 1841 by John Harker, and it ground corn for the town until the canal closed."
BRIDGE = "The bridge over the canal was built in 1790, and the county has kept it in repair ever since that time."


def assert_agrees(name, question, passages):
    import torch
    from transformers import AutoModelForSequenceClassification

    ranker, theirs = Ranker(str(name), precision="float32"), AutoModelForSequenceClassification.from_pretrained(name)
    asked, *texts = (each.ids.tolist() for each in ranker.tokenizer.encode([question, *passages]))
    before, between, after, segment = ranker.tokenizer.layout
    expected = []
    for text in texts:
        first, second = [*before, *asked, *between], [*text, *after]
        segments = {"token_type_ids": torch.tensor([[0] * len(first) + [segment] * len(second)])}
        with torch.no_grad():
            inputs = segments if getattr(theirs.config, "type_vocab_size", 0) else {}
            (logits,) = theirs(torch.tensor([first + second]), **inputs).logits.numpy()
        relevant = theirs.config.label2id.get("relevant", 1)
        expected.append(logits[0] if len(logits) == 1 else logits[relevant] - logits[1 - relevant])
    assert np.ptp(expected) > 1e-3
    np.testing.assert_allclose(ranker.relevance(question, passages), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("model_type", "labels"),
    [
        pytest.param("bert", 1, marks=pytest.mark.parity),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (("albert", 2), ("distilbert", 1), ("electra", 2), ("xlm-roberta", 1))
        ),
    ],
)
def test_a_toy_of_each_family_agrees(model_type, labels, tmp_path):
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification

    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, num_hidden_layers=2, num_labels=labels, **SIZES)
    if model_type == "electra":
        config.id2label, config.label2id = {0: "relevant", 1: "irrelevant"}, {"relevant": 0, "irrelevant": 1}
    model = AutoModelForSequenceClassification.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    toy.write_tokenizer(tmp_path)
    assert_agrees(tmp_path, "What does Ada sell?", ["Ada sells boats.", "Shop 7 is open, Bo."])


@pytest.mark.slow
def test_the_default_ranker_agrees_and_knows_english_keywords_from_german():
    assert_agrees(DEFAULT_RERANKING.ranker, "When was the mill built?", [MILL, BRIDGE, "Ça ira. " * 40])
    has_word = Ranker(DEFAULT_RERANKING.ranker).has_word
    assert [has_word(word) for word in ("closure", "year", "gebaut", "wurde")] == [True, True, False, False]


@pytest.mark.slow
def test_by_default_it_answers_from_the_right_file_and_lists_different_answers(monkeypatch):
    monkeypatch.delenv("QAJAX_RANKER")
    reader, texts = qajax.Reader.load(), {"bridge": BRIDGE, "mill": MILL}
    answer = reader.ask("When was the mill built?", texts, top_k=3)
    assert (answer.answer, answer.source, reader.retriever.pinned_settings().ranker) == (
        "1841",
        "mill",
        DEFAULT_RERANKING.ranker,
    )
    assert ["1841" in each.text for each in answer.candidates] == [True, False, False]
    texts["manual"] = "The listener accepts the connections that Valgrind makes. By default it listens on port 1500."
    asked = [f"What port does {name} listen on by default?" for name in ("the listener", "PostgreSQL", "postgres")]
    assert [each.answer for each in reader.ask(asked[:2], texts)] == ["1500", None]
    # A name in lower case is noticed too. Here the reader is so sure that it answers all the same.
    (excerpt,) = reader.retriever.retrieve(asked[2], reader.index(texts), 3)
    assert reader.decision.penalty(excerpt) == DEFAULT_RERANKING.unknown_name_penalty
