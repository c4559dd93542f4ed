"""The same as `rnnp train`. See `python train.py --help`.

Hydra's tab completion serves only scripts that mention @hydra.main.
"""

import sys

from rnnp.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
