import os
import subprocess
import sys

import datasets.utils
import pytest

import qajax
from qajax.terminal.progress import ProgressReporter
from qajax.terminal.progress_bars import hiding_download_bars


def test_the_library_prints_nothing_unless_asked(recipe_file, tmp_path):
    """It has a process of its own, since pytest would swallow what is logged."""
    program = f"""
import qajax
config = qajax.load_config({str(recipe_file)!r}, {{"train.max_steps": 12}})
qajax.Reader.load(qajax.train(config, {str(tmp_path)!r}).folder).evaluate(config.data.eval)
"""
    quiet_xla = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    finished = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, env=quiet_xla
    )
    assert (finished.stdout, finished.stderr) == ("", "")


def test_a_callback_hears_of_every_step_and_every_reading(recipe, tmp_path):
    events = []
    with qajax.on_progress(events.append):
        run = qajax.train(qajax.load_config(recipe, {"train.max_steps": 12}), tmp_path)
    training = [each for each in events if each.stage == "training"]
    assert [(each.event, each.done) for each in training] == [
        ("start", 0),
        *(("update", step) for step in range(1, 13)),
        ("end", 12),
    ]
    assert [each.done for each in training if each.is_logged] == [10, 12]
    assert training[1].metrics.keys() == {"loss", "questions_per_second"}
    read = [each.done for each in events if (each.stage, each.event) == ("reading", "end")]
    assert read == [run.result["data"][split]["questions"] for split in ("holdout", "eval")]


def test_a_stage_that_fails_still_ends_and_a_callback_ends_with_its_block():
    events = []
    with qajax.on_progress(events.append), pytest.raises(ZeroDivisionError), ProgressReporter("reading", 5) as progress:
        progress.update(1 // 0)
    with ProgressReporter("reading", 5):
        pass
    assert [each.event for each in events] == ["start", "end"]


def test_reading_ends_at_once_when_decoding_is_interrupted(model, monkeypatch):
    def interrupted(windows, logits, config):
        next(logits)
        raise KeyboardInterrupt

    monkeypatch.setattr("qajax.tasks.span_qa.predictor.decode", interrupted)
    events = []
    # The exception is held, as a notebook holds it, so garbage collection cannot end the stage.
    with qajax.on_progress(events.append), pytest.raises(KeyboardInterrupt) as held:
        qajax.Reader(model).ask("What does Ada sell?", "Ada sells eggs.")
    assert (held.type, events[-1].event) == (KeyboardInterrupt, "end")


def test_download_bars_show_only_beside_qajaxs_own_and_the_setting_is_put_back():
    with hiding_download_bars(datasets.utils):
        assert datasets.utils.are_progress_bars_disabled()
    assert not datasets.utils.are_progress_bars_disabled()
    with qajax.show_progress(), hiding_download_bars(datasets.utils):
        assert not datasets.utils.are_progress_bars_disabled()
