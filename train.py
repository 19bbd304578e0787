"""The same as `qajax train`."""

import sys

from qajax.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
