"""Loads data sets from the Hugging Face Hub or a local folder, through `datasets`."""

import re
from typing import Any

from qajax.errors import QajaxError, whole_message
from qajax.terminal.progress_bars import hiding_download_bars

_SPEC = re.compile(r"hf:(?P<name>[^:]+)(?::(?P<config>[^:\[]+))?:(?P<split>[^:@\[]+(\[.*\])?)(?:@(?P<revision>.+))?")


def hub_table(spec: str) -> Any:
    """Returns the memory-mapped `datasets.Dataset` that `hf:NAME[:CONFIG]:SPLIT[@REVISION]` names."""
    parts = _SPEC.fullmatch(spec)
    if not parts:
        raise QajaxError(f"{spec}: expected hf:NAME[:CONFIG]:SPLIT[@REVISION], as in hf:rajpurkar/squad_v2:train.")

    import datasets  # The import takes seconds, and only Hub data needs it.
    import huggingface_hub.utils

    try:
        with hiding_download_bars(datasets.utils, huggingface_hub.utils):
            return datasets.load_dataset(
                parts["name"], parts["config"], split=parts["split"], revision=parts["revision"]
            )
    except Exception as error:  # Network, Arrow and `datasets` errors share no narrower base.
        raise QajaxError(f"{spec}: the data set cannot be loaded: {whole_message(error)}") from error
