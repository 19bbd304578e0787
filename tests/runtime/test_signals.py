import subprocess
import sys

PROGRAM = """
import signal, threading
from qajax.runtime import signals

signal.signal(signal.SIGINT, signal.default_int_handler)
signals._CLEAN_UP_SECONDS = 0.1
with signals.limiting_clean_up():
    try:
        with signals.deferring_stops():
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
    finally:
        threading.Event().wait()  # An upload that never ends.
"""


def test_a_second_ctrl_c_ends_a_command_whose_clean_up_hangs():
    ended = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (130, b"")
