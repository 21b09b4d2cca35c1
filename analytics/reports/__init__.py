"""A result as text, HTML and downloadable tables."""
