"""The readers of benchmarks, folders, pickles and glyphs, and the downloads."""
