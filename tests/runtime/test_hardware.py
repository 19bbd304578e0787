import os
import subprocess
import sys

import pytest

from qajax.runtime.machine import usable_cores


@pytest.mark.parametrize(
    ("chosen", "before", "expected"),
    [({}, "", min(2, usable_cores())), ({"JAX_NUM_CPU_DEVICES": "3"}, "", 3), ({}, "jax.devices()", 1)],
    ids=["by default", "the user chose", "JAX has started"],
)
def test_dividing_the_cpu(chosen, before, expected):
    imports = "import jax; from qajax.runtime.hardware import set_cpu_device_count"
    script = "\n".join([imports, before, "set_cpu_device_count(2)", "print(jax.device_count())"])
    environment = {key: value for key, value in os.environ.items() if key != "JAX_NUM_CPU_DEVICES"}
    environment |= {"JAX_PLATFORMS": "cpu", **chosen}
    assert int(subprocess.check_output([sys.executable, "-c", script], env=environment)) == expected
