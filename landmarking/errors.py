"""Failures that are the input's fault. Their messages are written for users."""


class UnreadableFile(ValueError):
    """A file is damaged, ambiguous, too large or not of a known format."""


class NoFace(ValueError):
    """A scan was read, but no face was found in it."""
