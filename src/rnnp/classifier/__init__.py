"""The scikit-learn estimator, and the work on a user's own photos."""
