"""Invented invoices with their labels, and a reader that takes no time and knows nothing."""

import csv
import random

import numpy as np

import qajax
from qajax import Field
from qajax.tasks.span_qa.runner import Shape, Shapes, WindowRunner

FIELDS = [
    Field("Total", "total?", "amount"),
    Field("Due", "due?", "date"),
    Field("Carriers", "who?"),
    Field("Returns", "returns?"),
]
_FILLER = ["Thank you for your order.", "Our office is closed on Sundays.", "Prices include tax.", "Keep this page."]


def invoice(number):
    """Returns a text and each field's quotes. Two in three have a clause on returns, of two sentences."""
    draw = random.Random(number)

    def name():
        return "".join(draw.choices("bdgkmprstvz", k=4)).title() + "ex Freight"

    def date():
        return f"{draw.randint(1, 28)} {draw.choice(['March', 'June', 'July'])} {draw.randint(2019, 2025)}"

    total, due, carriers = f"${draw.randint(1000, 9999):,}.50", date(), [name(), name()]
    returns = [
        f"Goods may be returned for a refund within {draw.randint(5, 90)} days of delivery. "
        "Returned goods must be unused and in their original box."
    ] * (number % 3 > 0)
    paragraphs = [
        f"Packing costs ${draw.randint(10, 99)}.00, and the sum payable is {total} in all.",
        f"It was sent on {date()}. Pay no later than {due}, please.",
        f"It is carried by {carriers[0]}, and then by {carriers[1]}.",
        *returns,
        *draw.sample(_FILLER, 2),
    ]
    draw.shuffle(paragraphs)
    return "\n\n".join(paragraphs), {"Total": [total], "Due": [due], "Carriers": carriers, "Returns": returns}


def write_labels(folder, numbers, relabel=lambda number, quotes: quotes):
    folder.mkdir(exist_ok=True)
    rows = [("document", "field", "quote")]
    for number in numbers:
        text, quotes = invoice(number)
        (folder / f"{number}.txt").write_text(text)
        rows += [(f"{number}.txt", name, one) for name, each in relabel(number, quotes).items() for one in each or [""]]
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"


class Declining(WindowRunner):
    def shapes(self, max_length):
        return Shapes(*[Shape(8, [max_length])] * 3)

    def launch(self, batch):
        logits = np.zeros(batch.inputs[0].shape, np.float32) - np.arange(batch.inputs[0].shape[1]) / 100
        logits[:, 0] = 10
        return lambda: (logits, logits, logits[:, 0])


def declining_reader(model):
    return qajax.Reader(model, runners=[Declining()])
