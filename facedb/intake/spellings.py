"""Keep another spelling of a pseudonym from becoming a second subject, with a consent of their own."""

from collections.abc import Iterable

from facedb.errors import Refused
from facedb.intake.erased import plain
from facedb.models import Centre


class Spellings:
    """Of one centre. It is read once for all the rows of a table, or all the files of an upload."""

    def __init__(self, pseudonyms: Iterable[str]) -> None:
        self._known = {plain(pseudonym): pseudonym for pseudonym in pseudonyms}

    @classmethod
    def at(cls, centre: Centre) -> "Spellings":
        return cls(centre.subjects.values_list("pseudonym", flat=True))

    def add(self, pseudonym: str) -> None:
        self._known[plain(pseudonym)] = pseudonym

    def refuse(self, pseudonym: str) -> None:
        """For a subject who is not on record, and would be added."""
        if (known := self._known.get(plain(pseudonym), pseudonym)) != pseudonym:
            raise Refused(
                f"There is no subject {pseudonym}, but there is {known}. Spell it the same, or, if this is "
                "someone else, add them under Subjects first."
            )
