"""Running a tester over episodes, and scoring it."""
