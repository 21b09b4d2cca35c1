"""Superimposition of landmark configurations, and their anatomical frame."""
