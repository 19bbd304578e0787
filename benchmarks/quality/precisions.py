"""Measures the F1 that lower numeric precision costs a trained model, in qajax and ONNX Runtime. Nothing is timed."""

import argparse
import tempfile
from dataclasses import replace

import qajax
from benchmarks.speed.contenders import COLD_PREDICTION, Contest, training_batches
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.tasks.span_qa import scoring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--model", default="deepset/roberta-base-squad2", help="a checkpoint or a run")
    parser.add_argument("--questions", type=int, default=500)
    options = parser.parse_args()
    model, asked = qajax.load(options.model), sample(read_questions(options.data), options.questions, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        export = qajax.export(model, folder, format="hf")
        contest = Contest(model, export, "float32", training_batches(model, asked, size=2, count=1), asked)
        readers = {name: (COLD_PREDICTION[name], contest) for name in ("qajax float32", "onnx float32", "onnx int8")}
        readers["qajax bf16"] = COLD_PREDICTION["qajax"], replace(contest, precision="bfloat16")
        reference = None
        for name, (reader, setting) in readers.items():
            predictions = reader.prepare(setting)()
            answers = [each.text_at(model.threshold) for each in predictions]
            reference = reference or answers
            changed = sum(own != other for own, other in zip(answers, reference, strict=True))
            f1 = scoring.squad_metrics(asked, predictions, model.threshold)["f1"]
            print(f"{name}: F1 {f1:.2f}, {changed} of {len(answers)} answers differ from qajax's float32", flush=True)


if __name__ == "__main__":
    main()
