"""Writes runs whose every score is made up, and reads the pages that report on them."""

import json
from html.parser import HTMLParser

HOSTILE = '=1+1</title></p><script>alert("x")</script><img src=x onerror=y>$a$|`\x1b[2J'
ARTICLES, EACH = 10, 20


def write_run(folder, seed, right, holdout=(40, 60), text="", questions="q", symptoms=(), steps=10):
    """Of each article's questions, the first `right` are answered correctly."""
    rows = [
        {
            "id": f"{text}{article}-{index}",
            "title": f"{text}article {article}",
            "question": f"{'Who' if index % 2 else 'How much'} is {text}?",
            "context": f"{text} gold other",
            "golds": ["gold"],
            "gold_starts": [len(text) + 1],
            "answer": "gold" if index < right else text or "other",
            "best_span": {"text": "gold", "start": 0, "end": len(text) + 5},
            "best_span_f1": float(index < right),
            "no_answer_score": index - 30,
            "f1": float(index < right),
        }
        for article in range(ARTICLES)
        for index in range(EACH)
    ]
    data = {"source": f"{text}.json", "questions": len(rows), "sha256": questions}
    f1 = 100 * right / EACH
    result = {
        "metrics": {"f1": f1, "exact": f1, "total": len(rows), "always_abstain_f1": 0} if questions else {},
        "holdout": {"f1": holdout[-1], "exact": 0},
        "data": {"train": data, "holdout": data} | ({"eval": data} if questions else {}),
        "hardware": {"platform": "gpu", "device": "card", "devices": 1},
        "symptoms": list(symptoms),
        **{"model": text, "steps": 20, "batch_size": 8, "precision": "float32"},
        **{"best_step": 20, "threshold": 0.0, "training_seconds": 107 + seed, "compile_seconds": 7},
    }
    log = [
        {"step": steps * n, "split": split, "score": score, "loss": 1 / n, "seconds": 50 * n}
        for n, score in enumerate(holdout, start=1)
        for split in ("train", "holdout")
    ]
    folder.mkdir(parents=True)
    (folder / "run.json").write_text('{"format_version": 1}')
    (folder / "config.yaml").write_text(f"seed: {seed}")
    (folder / "result.json").write_text(json.dumps(result))
    for name, lines in (("predictions", rows), ("metrics", log)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data
