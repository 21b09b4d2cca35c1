"""Keep a table or a folder that still holds an erased subject from bringing them back, with their consent as it was."""

from uuid import UUID

from django.utils.crypto import salted_hmac

from facedb.errors import Refused
from facedb.models import Centre, Erasure, Subject


def plain(pseudonym: str) -> str:
    """What is left after a spreadsheet has dropped the zeros of 007, or someone has typed it in another case."""
    return pseudonym.casefold().lstrip("0")


def mark_of(centre_id: UUID, pseudonym: str) -> str:
    """Testing a guess against it takes the secret key, which is not in the database."""
    return salted_hmac("facedb.erased", f"{centre_id} {plain(pseudonym)}", algorithm="sha256").hexdigest()


def file_mark_of(subject_id: UUID, sha256: str) -> str:
    """Of a file that was first filed under this other subject, whose name it still has in the centre's folder."""
    return salted_hmac("facedb.erased-file", f"{subject_id} {sha256}", algorithm="sha256").hexdigest()


def refuse_erased_file(subject: Subject, sha256: str) -> None:
    erasures = Erasure.objects.filter(centre__study=subject.centre.study_id).exclude(file_marks=[])
    if any(file_mark_of(subject.pk, sha256) in marks for marks in erasures.values_list("file_marks", flat=True)):
        raise Refused("This file proved to be of someone else, who has been erased. Remove it from your own files.")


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
