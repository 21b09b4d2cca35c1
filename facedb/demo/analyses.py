"""The demo study's analyses."""

from facedb.models import Study, User


def fill(study: Study, accounts: dict[str, User]) -> None:
    pass
