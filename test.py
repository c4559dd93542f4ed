"""The same as `rnnp test`. See `python test.py --help`.

Hydra's tab completion serves only scripts that mention @hydra.main.
"""

from rnnp.cli import test

if __name__ == "__main__":
    test()
