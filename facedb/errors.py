class Refused(Exception):
    """A request that the user may make, but that cannot be carried out. The message says why, in their words."""


class Locked(Refused):
    """The database refused a write to a locked study; see `facedb.models.lock`."""

    def __init__(self) -> None:
        super().__init__("This study is locked, so its data cannot change. A coordinator of all centres can unlock it.")
