"""Extractive question answering in JAX that knows when not to answer.

`__init__.pyi` lists the public API. Each name is imported on first use, so `import qajax` is quick and opens no device.
"""

import lazy_loader

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
