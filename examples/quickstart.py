"""The last step of `make quickstart`: ask the exported model about passages that it never trained on.

python examples/quickstart.py runs/quickstart/export
"""

import json
import sys
import textwrap
from importlib import resources

import qajax


def main(export: str) -> None:
    articles = json.loads((resources.files("qajax.data") / "sample/dev.json").read_bytes())["data"]
    questions = {
        question["id"]: (question, paragraph["context"])
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    }
    answers = qajax.Reader.load(export).predict("sample:dev")
    by_doubt = sorted(answers, key=lambda question_id: answers[question_id].no_answer_score)

    print("\nThe held-out questions that the model is most and least willing to answer:")
    for question_id in (by_doubt[0], by_doubt[-1]):
        (question, passage), answer = questions[question_id], answers[question_id]
        gold = question["answers"][0]["text"] if question["answers"] else "(unanswerable)"
        print(f"\n{textwrap.fill(passage, 96, initial_indent='  ', subsequent_indent='  ')}")
        print(f"  Question: {question['question']}")
        print(f"  Model:    {answer.answer or '(declines to answer)'}")
        print(f"  Gold:     {gold}")


if __name__ == "__main__":
    main(sys.argv[1])
