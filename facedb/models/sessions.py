"""Annotation sessions and assignments."""
