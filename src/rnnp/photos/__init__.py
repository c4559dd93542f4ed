"""The work on a user's own photos, and its pages."""
