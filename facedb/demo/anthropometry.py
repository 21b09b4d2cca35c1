"""The demo study's norms."""

from contextlib import suppress

from facedb.actions import norms
from facedb.errors import Refused
from facedb.models import Study, User
from facedb.queries.norms import EVERYONE


def fill(study: Study, accounts: dict[str, User]) -> None:
    """The simulated faces do not differ by sex. A demo of too few of them goes without norms."""
    with suppress(Refused):
        norms.derive(study, "Simulated controls", [EVERYONE], by_sex=False, by=accounts["statistician"])
