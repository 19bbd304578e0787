"""The gradient that the real training step applies, and the real predictions, on however many devices there are.

As a script it prints both, since JAX fixes its number of devices when the process starts.
"""

import json
import sys

import jax
import numpy as np
import optax
import toy

import qajax
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import QuestionSet
from qajax.runs.plan import make_plan
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import shard_batch
from qajax.training.state import StateFormat
from qajax.training.step import make_step
from qajax.training.task import LossSum

# Adds nothing to the parameters, and keeps the gradient as its state.
RECORDER = optax.GradientTransformation(
    init=lambda params: jax.tree.map(lambda leaf: 0 * leaf, params),
    update=lambda gradient, state, params: (jax.tree.map(lambda leaf: 0 * leaf, gradient), gradient),
)


def step_gradient(loss, params, batch, micro_batch_size, number=1):
    states = StateFormat(params, RECORDER)
    numbers = np.full(jax.device_count(), number)
    state, _ = make_step(loss, RECORDER, seed=0)(states.first(params), shard_batch(batch, micro_batch_size), numbers)
    return flat(states.to_trees(state)["optimizer"])


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def five_windows(model, rows):
    return by_example(
        cut_windows(toy.shop_questions(3), model.tokenizer, model.config.windows).batch(range(5), rows, 32)
    )


def random_draws(passes, number):
    """One number per example, drawn from the key of the pass that the example falls in."""
    examples = passes * jax.device_count()

    def loss(params, batch, key):
        return LossSum(jax.random.uniform(key) * (params * batch).sum(), batch.sum())

    return step_gradient(loss, np.zeros(examples, "f"), np.eye(examples, dtype="f"), 1, number).tolist()


def no_answer_scores(model):
    answers = qajax.Reader(model, precision="float32").predict(QuestionSet("shops", toy.shop_questions(19)))
    return {key: answer.no_answer_score for key, answer in answers.items()}


def grouped_gradient(run_folder, micro_batch_size):
    """Of five shared-norm groups, which neither four devices nor two passes divide evenly."""
    model = qajax.load(run_folder)
    config = qajax.load_config(model.config, {"train.batch_size": 5, "model.dropout": 0})
    task = make_plan(config, model).task
    return step_gradient(task.loss, jax.tree.map(lambda leaf: leaf / 2, model.params), task.batch(0), micro_batch_size)


if __name__ == "__main__":
    recipe_file, run_folder, docqa_folder, bidaf_folder = sys.argv[1:]
    plan = make_plan(qajax.load_config(recipe_file))
    found = {
        "devices": jax.device_count(),
        # Eight rows over four devices: one device gets a single real window, and one gets none.
        "gradient": step_gradient(plan.task.loss, plan.model.params, five_windows(plan.model, 7), None).tolist(),
        "draws": random_draws(passes=2, number=1),
        "no_answer_scores": no_answer_scores(qajax.load(run_folder)),
        "grouped_gradient": grouped_gradient(docqa_folder, None).tolist(),
        "docqa_no_answer_scores": no_answer_scores(qajax.load(docqa_folder)),
        "bidaf_no_answer_scores": no_answer_scores(qajax.load(bidaf_folder)),
    }
    print(json.dumps(found))
