"""A tiny ALBERT checkpoint in transformers' layout, and small data, made without PyTorch or a network."""

import io
import json

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from qajax.data.qa.questions import Gold, Question

NAMES = ["Ada", "Bo", "Cy", "Di", "Eli", "Flo"]
THINGS = ["apples", "boats", "coins", "drums", "eggs", "flags"]
WORDS = [*NAMES, *THINGS, "what", "does", "sell", "sells", "why", "shop", "is", "open"]

CONFIG = {
    "model_type": "albert",
    "vocab_size": 128,
    "embedding_size": 16,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_hidden_groups": 1,
    "inner_group_num": 1,
    "max_position_embeddings": 64,
    "type_vocab_size": 2,
    "hidden_act": "gelu_new",
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
    "layer_norm_eps": 1e-12,
    "initializer_range": 0.02,
}


DECODER = {"depth": 1, "width": 32, "heads": 2, "ffn_width": 32, "max_positions": 32, "init_std": 0.15}


def tokenizer_definition():
    """ALBERT's pipeline over a few words and single characters."""
    special = ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [(f"▁{word.lower()}", -1.0) for word in WORDS]
    pieces += [(character, -5.0) for character in "▁abcdefghijklmnopqrstuvwxyz0123456789.,?()[]\"'`"]
    pieces.append(("▁the", -1.0))  # With this, the manual's questions fit half of a toy window.
    tokenizer = Tokenizer(models.Unigram([(token, 0.0) for token in special] + pieces, unk_id=1))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Replace("``", '"'), normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B:1 [SEP]:1", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return tokenizer.to_str()


def write_tokenizer(folder):
    """This class makes transformers take `tokenizer.json` as it is."""
    (folder / "tokenizer.json").write_text(tokenizer_definition(), encoding="utf-8")
    roles = {
        "cls_token": "[CLS]",
        "sep_token": "[SEP]",
        "pad_token": "<pad>",
        "unk_token": "<unk>",
        "mask_token": "[MASK]",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast", **roles}))


def tensors(config):
    rng = np.random.default_rng(0)
    narrow, width, ffn = config["embedding_size"], config["hidden_size"], config["intermediate_size"]
    made = {}

    def linear(name, inputs, outputs):
        made[f"{name}.weight"] = rng.normal(0, 0.5 * inputs**-0.5, (outputs, inputs))
        made[f"{name}.bias"] = rng.normal(0, 0.1, outputs)

    def norm(name, size):
        made[f"{name}.weight"], made[f"{name}.bias"] = rng.normal(1, 0.1, size), rng.normal(0, 0.1, size)

    for name, key in (
        ("word", "vocab_size"),
        ("position", "max_position_embeddings"),
        ("token_type", "type_vocab_size"),
    ):
        made[f"albert.embeddings.{name}_embeddings.weight"] = rng.normal(0, 0.1, (config[key], narrow))
    norm("albert.embeddings.LayerNorm", narrow)
    linear("albert.encoder.embedding_hidden_mapping_in", narrow, width)
    for group in range(config["num_hidden_groups"]):
        for inner in range(config["inner_group_num"]):
            block = f"albert.encoder.albert_layer_groups.{group}.albert_layers.{inner}"
            for name in ("query", "key", "value", "dense"):
                linear(f"{block}.attention.{name}", width, width)
            linear(f"{block}.ffn", width, ffn)
            linear(f"{block}.ffn_output", ffn, width)
            norm(f"{block}.attention.LayerNorm", width)
            norm(f"{block}.full_layer_layer_norm", width)
    linear("albert.pooler", width, width)
    linear("predictions.dense", width, narrow)
    return {name: tensor.astype(np.float32) for name, tensor in made.items()}


def write_checkpoint(folder, edit=None, **changes):
    config = CONFIG | changes
    weights = tensors(config)
    if edit:
        edit(weights)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def glove_text(words=(*WORDS, ".", "?", "the", "of", "in", "zebras"), width=12):
    vectors = np.random.default_rng(0).standard_normal((len(words), width))
    return "".join(
        f"{word.lower()} {' '.join(f'{x:.4f}' for x in row)}\n" for word, row in zip(words, vectors, strict=True)
    )


def shop_questions(paragraphs, first=0):
    """A task that a tiny model can learn: "what" questions ask for the goods, and "why" ones have no answer."""
    questions = []
    for number in range(first, first + paragraphs):
        rng = np.random.default_rng(number)
        name, thing = rng.choice(NAMES), rng.choice(THINGS)
        sentences = [f"{name} sells {thing}.", f"Shop {number} is open."]
        context = " ".join(rng.permutation(sentences))
        gold = Gold(str(thing), context.index(thing))
        questions += [
            Question(f"what-{number}", f"What does {name} sell?", context, (gold,), f"shop {number}"),
            Question(f"why-{number}", f"Why does {name} sell?", context, (), f"shop {number}"),
        ]
    return questions


def write_corpus(folder, documents, first=0):
    """Each name sells only its own thing, so a model that reads beats one that counts words."""
    folder.mkdir(parents=True)
    for number in range(first, first + documents):
        sellers = np.random.default_rng(number).integers(len(NAMES), size=100)
        (folder / f"{number}.txt").write_text("".join(f"{NAMES[each]} sells {THINGS[each]}.\n" for each in sellers))
    return folder


def squad_document(questions, version="v2.0"):
    def entry(question):
        fields = {"id": question.id, "question": question.text}
        if question.answers is not None:
            fields["answers"] = [{"text": gold.text, "answer_start": gold.start} for gold in question.answers]
        return fields

    articles = [{"title": q.title, "paragraphs": [{"context": q.context, "qas": [entry(q)]}]} for q in questions]
    return {"version": version, "data": articles}


def write_squad(path, questions, version="v2.0"):
    path.write_text(json.dumps(squad_document(questions, version)), encoding="utf-8")
    return path


def pdf(pages):
    """A line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content = PdfWriter(), io.BytesIO()
    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(400, 100), ContentStream(None, writer)
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        stream.set_data(f"BT /F1 12 Tf 10 50 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    writer.write(content)
    return content.getvalue()
