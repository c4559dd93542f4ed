"""Planning, checking and running the jobs of a run or a sweep."""
