import json

import pytest

import qajax
from qajax import QajaxError
from qajax.data.sentences.sources import SentencesConfig, read_examples
from qajax.data.sentences.targets import Targets
from qajax.runs.start import load_data

PAIRS = SentencesConfig(texts=("first", "second"))
ROWS = [{"first": 'He said "no", twice', "second": "b", "label": 1}, {"first": "c", "second": "d é", "label": 0}]
CSV = 'first,second,label\n"He said ""no"", twice",b,1\nc,d é,0\n'
COPA = """<?xml version="1.0"?>
<!DOCTYPE copa-corpus SYSTEM "copa.dtd">
<copa-corpus><item id="7" asks-for="cause" most-plausible-alternative="2"><p>P &amp; Q</p><a1>A</a1><a2>B</a2></item>
</copa-corpus>"""


@pytest.fixture
def read(tmp_path):
    def read(content, config=PAIRS, needs_labels=True, skip_bad=False):
        (tmp_path / "d").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_examples(tmp_path / "d", config, needs_labels=needs_labels, skip_bad=skip_bad)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.encode("utf-16"),
        'My label sheet\n\nLabel;FIRST;Second \n1.0;"He said ""no"", twice";b\n;;\n 0;c;d é',
        'first\tsecond\tlabel\nHe said "no", twice\tb\t1\nc\td é\t0\n',
        "\n".join(map(json.dumps, ROWS)),
        json.dumps(ROWS),
        json.dumps({"data": ROWS}),
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        json.dumps({key: {str(n): row[key] for n, row in enumerate(ROWS)} for key in ROWS[0]}),
    ],
)
def test_every_format_gives_the_same_examples(read, content):
    found = [(each.id, each.texts, each.spellings) for each in read(content).examples]
    assert found == [("1", ('He said "no", twice', "b"), ("1",)), ("2", ("c", "d é"), ("0",))]


def test_a_recipe_names_the_columns_of_a_file_without_a_header(read):
    config = qajax.load_config("gpt-stsb").sentences
    lines = ['news\tf\t2012\t1\t4.250\t"Hi," he said\tlabel', 'news\tf\t2012\t2\t0.000\t"Open\tB\tone\ttwo']
    data = read("\n".join(lines), config)
    assert [each.texts for each in data.examples] == [('"Hi," he said', "label"), ('"Open', "B")]
    assert Targets(None, is_regression=True).of(data).tolist() == [4.25, 0]
    assert read("sentence2,label,sentence1\nb,2,a\n", config).examples[0].texts == ("a", "b")


def test_copa_reads_the_same_from_its_xml_and_from_superglues_fields(read):
    config = qajax.load_config("gpt-copa").sentences
    row = {"idx": 7, "premise": "P & Q", "question": "cause", "choice1": "A", "choice2": "B", "label": 1}
    for data in (read(COPA, config), read(COPA.encode("utf-16"), config), read(json.dumps(row), config)):
        (example,) = data.examples
        assert (example.id, example.texts, example.options) == ("7", ("P & Q", "cause"), ("A", "B"))
        assert Targets(None, option_columns=config.options).of(data).tolist() == [1]


def test_options_can_be_a_list_and_be_named_by_letters(read):
    data = read("text,all,label\nq,\"['x', 'y', 'z']\",c\nq,\"['x', 'y']\",C\n", SentencesConfig(options="all"))
    targets = Targets(("A", "B", "C"), option_columns=("all",))
    with pytest.raises(QajaxError, match=r"line 3 \(id '2'\): the label 'C' is unknown. The labels are A, B\."):
        targets.checked(data, skip_bad=False)
    assert targets.of(targets.checked(data, skip_bad=True)).tolist() == [2]


def test_the_hubs_classes_go_by_name_or_number(tmp_path):
    import datasets

    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"]))
    datasets.Dataset.from_dict({"text": [*"abc"], "label": [1, 0, -1]}, features).to_parquet(tmp_path / "train.parquet")
    data = read_examples(f"hf:{tmp_path}:train", SentencesConfig(), needs_labels=True, skip_bad=False)
    assert data.label_names() == ["no", "yes"]
    for labels, expected in ((("yes", "no"), [0, 1]), (("0", "1"), [1, 0])):
        assert Targets(labels).of(Targets(labels).checked(data, skip_bad=True)).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("first,second,label\n", "holds no examples"),
        ("first,second,class\na,b,1\n", r"no column 'label', which sentences.label names.*'first', 'second', 'class'"),
        ('{"first": "a", "label": 1}', "no column 'second', which sentences.texts names"),
        ("x,y\n1,2\n", "needs columns named first and second"),
        ("first,second,label\na,,1\nb,c,d,1\nb,c\n", r"(?s)3 faults.*line 2: 'second' is missing.*line 3.*line 4"),
        ("first,First,second,label\na,a,b,1\n".replace("first", "FIRST"), "both 'FIRST' and 'First'"),
        ("first,first,second,label\na,a,b,1\n", "both 'first' and 'first'"),
        ('[{"first": "a", "second": "b", "label": [1]}, 3]', r"(?s)\[0\]: the label is neither.*\[1\]: is not an"),
        (COPA.replace("</item>", ""), "not valid XML"),
        (COPA.replace("<copa-corpus>", '<!ENTITY a "b"><copa-corpus>'), "entities"),
    ],
)
def test_a_bad_file_names_the_place_and_the_cause(read, content, message):
    with pytest.raises(QajaxError, match=message):
        read(content)


def test_examples_that_share_a_first_text_are_held_out_together(read):
    data = read("first,second,label\n" + "".join(f"p{n // 3},h{n},{n % 2}\n" for n in range(30)))
    train, holdout = ({each.texts[0] for each in part.examples} for part in data.hold_out(0.2, 0, str))
    assert (len(train), len(holdout), train & holdout) == (8, 2, set())


@pytest.mark.parametrize(
    ("task", "files", "sizes"),
    [
        ("cola", ("in_domain_train.tsv", "out_of_domain_dev.tsv"), (8551, 516)),
        ("rte", ("train.tsv", "dev.tsv"), (2490, 277)),
        ("stsb", ("sts-train.csv", "sts-dev.csv"), (5749, 1500)),
        ("copa", ("copa-dev.xml", "copa-test.xml"), (500, 500)),
    ],
)
def test_the_shipped_recipes_read_every_row_of_the_original_files(squad_folder, task, files, sizes):
    train, evaluation = (squad_folder.parent / "tasks" / task / name for name in files)
    config = qajax.load_config(f"gpt-{task}", {"data.train": train, "data.eval": evaluation})
    _, splits = load_data(config)
    assert (len(splits.train.examples) + len(splits.holdout.examples), len(splits.eval.examples)) == sizes
