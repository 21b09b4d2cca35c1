"""The demo study's sessions."""

from facedb.models import Study, User


def fill(study: Study, accounts: dict[str, User]) -> None:
    pass
