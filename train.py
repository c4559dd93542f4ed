"""The same as `rnnp train`. See `python train.py --help`.

Hydra's tab completion serves only scripts that mention @hydra.main.
"""

from rnnp.cli import train

if __name__ == "__main__":
    train()
