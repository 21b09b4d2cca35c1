class Refused(Exception):
    """A request that the user may make, but that cannot be carried out. The message says why, in their words."""
