"""Faults of the machine, as opposed to those of a request or a file, in words that users may see."""

import errno
from collections.abc import Iterator

from django.db import InterfaceError, OperationalError

DISK_FULL = "The server's disk is full. Ask its administrator to make room, then try again."
NO_DATABASE = "The database could not be reached, or was too busy."
NO_STORE = "The file store could not be reached."


class StoreUnreachable(OSError):
    """The S3 server did not answer, or refused."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then those that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def explain(error: BaseException | None) -> str | None:
    """One of this module's sentences, or None for any other error."""
    chain = list(causes(error))
    if any(map(_is_full, chain)):
        return DISK_FULL
    if any(isinstance(each, StoreUnreachable) for each in chain):
        return NO_STORE
    return NO_DATABASE if any(isinstance(each, OperationalError | InterfaceError) for each in chain) else None


def _is_full(error: BaseException) -> bool:
    return (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
        or getattr(error, "sqlstate", None) == "53100"
    )
