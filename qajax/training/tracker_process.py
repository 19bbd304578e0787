"""The program that sends one run's metrics to Weights & Biases or MLflow. `trackers.py` starts and feeds it.

Its input is JSON lines: the run's description, every row of the metric log from the first on, and a string that says
how the run ended. It skips what the tracker has already, so starting it again is always safe. Its only output is the
reason for a failure. It imports nothing of qajax, which need not be installed.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, NoReturn

_PROJECT = "qajax"
_ID_TAG = "qajax.id"
_LONGEST_REASON = 300

Row = tuple[int, str, dict[str, float]]
"""A step, a split, and the figures by their full names."""


class WeightsAndBiases:
    def __init__(self, curve: str, name: str, settings: dict[str, Any]) -> None:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        # By default it also uploads the console, the code, the packages, the command line and facts about the machine.
        private = wandb.Settings(
            console="off",
            save_code=False,
            disable_code=True,
            disable_git=True,
            sagemaker_disable=True,
            host="",
            docker="",
            program=_PROJECT,
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
        )
        project = os.environ.get("WANDB_PROJECT") or _PROJECT
        self._run = wandb.init(project=project, id=curve, name=name, resume="allow", settings=private)
        self._run.config.update(settings, allow_val_change=True)
        self._run.define_metric("*", step_metric="step")
        self._next = self._run.step

    def send(self, rows: list[Row]) -> None:
        for step, split, figures in rows:
            # Its own step must rise with every row, and the holdout's row follows the training row of the same step.
            if (place := 2 * step + (split != "train")) >= self._next:
                self._run.log({"step": step, **figures}, step=place, commit=True)

    def end(self, ending: str) -> None:
        self._run.finish({"finished": 0, "failed": 1, "stopped": 255}[ending])


class MLflow:
    def __init__(self, curve: str, name: str, settings: dict[str, Any]) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            raise ValueError("MLFLOW_TRACKING_URI is not set")
        import mlflow

        experiment = os.environ.get("MLFLOW_EXPERIMENT_ID")
        experiment = (
            experiment or mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT).experiment_id
        )
        # Unlike `mlflow.start_run`, the client records neither the user nor the source. The server chooses a run's id.
        self._client = client = mlflow.MlflowClient()
        found = client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{curve}'")
        run = found[0] if found else client.create_run(experiment, tags={_ID_TAG: curve}, run_name=name)
        self._id = run.info.run_id
        client.update_run(self._id, "RUNNING")
        # A parameter can never change, so one that differs on resuming keeps its first value.
        named = {_mlflow_name(key): str(value) for key, value in settings.items()}
        new = [mlflow.entities.Param(key, value) for key, value in named.items() if key not in run.data.params]
        client.log_batch(self._id, params=new, synchronous=True)
        self._last = {
            key: max(each.step for each in client.get_metric_history(self._id, key)) for key in run.data.metrics
        }

    def send(self, rows: list[Row]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        points = [(_mlflow_name(key), value, step) for step, _, figures in rows for key, value in figures.items()]
        new = [Metric(key, value, now, step) for key, value, step in points if step > self._last.get(key, -1)]
        self._client.log_batch(self._id, new, synchronous=True)

    def end(self, ending: str) -> None:
        self._client.set_terminated(self._id, {"finished": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}[ending])


def _mlflow_name(name: str) -> str:
    """Returns `name` without the characters that MLflow refuses. Users name their losses' terms and options."""
    return re.sub(r"[^\w./ -]", "_", name)


_TRACKERS: dict[str, type[WeightsAndBiases | MLflow]] = {"wandb": WeightsAndBiases, "mlflow": MLflow}


def main() -> NoReturn:
    # The libraries print to standard output too, so the pipe is kept from them and from their own processes.
    reasons = os.dup(1)
    os.dup2(2, 1)

    def fail(reason: str) -> NoReturn:
        try:
            os.write(reasons, reason[:_LONGEST_REASON].encode(errors="replace"))
        finally:
            os._exit(1)  # A library's exit handlers might wait for the network.

    # A line without its line break is what a killed run left half-written.
    messages: Iterator[Any] = (json.loads(line) for line in sys.stdin.buffer if line.endswith(b"\n"))
    run = next(messages)
    waiting: SimpleQueue[Any] = SimpleQueue()

    def receive() -> None:
        """Queues the input, and ends the process soon after the run, even if the library hangs."""
        while not isinstance(message := next(messages, "stopped"), str):
            waiting.put(message)
        waiting.put(message)
        time.sleep(run["patience"])
        fail("it did not answer in time")

    threading.Thread(target=receive, daemon=True).start()
    try:
        tracker = _TRACKERS[sys.argv[1]](run["curve"], run["name"], run["settings"])
        ending = None
        while not ending:
            # All the rows that are waiting go together, so a slow tracker falls no further behind than one request.
            rows = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
            ending = rows.pop() if isinstance(rows[-1], str) else None
            tracker.send(rows)
        tracker.end(ending)
    except (Exception, KeyboardInterrupt) as error:  # The stop button of Weights & Biases raises the latter.
        fail(str(error).strip().partition("\n")[0] or type(error).__name__)
    sys.exit()


if __name__ == "__main__":
    main()
