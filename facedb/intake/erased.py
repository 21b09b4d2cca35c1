"""Keep a table or a folder that still holds an erased subject from bringing them back, with their consent as it was."""

from uuid import UUID

from django.utils.crypto import salted_hmac

from facedb.errors import Refused
from facedb.models import Centre


def plain(pseudonym: str) -> str:
    """What is left after a spreadsheet has dropped the zeros of 007, or someone has typed it in another case."""
    return pseudonym.casefold().lstrip("0")


def mark_of(centre_id: UUID, pseudonym: str) -> str:
    """Testing a guess against it takes the secret key, which is not in the database."""
    return salted_hmac("facedb.erased", f"{centre_id} {plain(pseudonym)}", algorithm="sha256").hexdigest()


class Erased:
    def __init__(self, centre: Centre) -> None:
        self._centre_id, self._marks = centre.pk, set(centre.erasures.values_list("pseudonym_mark", flat=True))

    def refuse(self, pseudonym: str) -> None:
        """For a subject who is not on record, and would be added."""
        if self._marks and mark_of(self._centre_id, pseudonym) in self._marks:
            raise Refused(
                "This subject was erased. Remove them from your own files, or, if this is someone else or they have "
                "enrolled again, add them under Subjects first."
            )
