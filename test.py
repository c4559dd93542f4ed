"""The same as `rnnp test`. See `python test.py --help`."""

from rnnp.cli import test

if __name__ == "__main__":
    test()
