"""General helpers for files, paths, the console, processes and devices."""
