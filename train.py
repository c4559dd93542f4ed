"""The same as `rnnp train`. See `python train.py --help`."""

from rnnp.cli import train

if __name__ == "__main__":
    train()
