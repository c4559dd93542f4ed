"""The same as `rnnp test`. See `python test.py --help`.

Hydra's tab completion serves only scripts that mention @hydra.main.
"""

import sys

from rnnp.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
