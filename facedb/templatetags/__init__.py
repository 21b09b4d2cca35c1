"""Template tags that a template loads by name."""
