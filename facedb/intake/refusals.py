"""A reader's failures, as the refusals that pages and the API show."""

from collections.abc import Iterator
from contextlib import contextmanager

from facedb.errors import Refused
from landmarking.errors import UnreadableFile
from landmarking.formats.tables import BadRows, Problem
from landmarking.isolation import ReaderStopped


def listing(title: str, problems: list[Problem]) -> str:
    more = [f"and {len(problems) - 500} more."] if len(problems) > 500 else []
    return "\n".join([title, *map(str, problems[:500]), *more])


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn a reader's failure into a refusal that lists the bad rows."""
    try:
        yield
    except BadRows as error:
        raise Refused(listing(f"{name} has rows that cannot be used:", error.problems)) from error
    except ReaderStopped as error:
        raise Refused(f"{name} cannot be read. {error}") from error
    except UnreadableFile as error:
        raise Refused(str(error)) from error
