"""The same as `qajax eval`."""

import sys

from qajax.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
