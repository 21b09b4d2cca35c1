"""Logs that hold nothing about a subject.

An exception's text, a message's arguments and an address may all quote a pseudonym, a file name or a token. So a line
holds only what the source code says, with numbers and ids, and for an error its type, its code and where it arose.
"""

import logging
import os
import re
import traceback
from uuid import UUID

from facedb.outages import causes

PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-#0 +.\d]*[a-zA-Z]")


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = f"{self.formatTime(record)} {record.levelname} {record.name}:"
        lines = [f"{head} {_message(record)}"]
        if status := getattr(record, "status_code", None):
            lines = [f"{head} A request was answered with {status}."]
        if match := getattr(getattr(record, "request", None), "resolver_match", None):
            ids = [str(value) for value in match.kwargs.values() if isinstance(value, UUID)]
            lines[0] += f" (route {' '.join([match.view_name, *ids])})"
        for error in reversed(list(causes(record.exc_info[1] if record.exc_info else None))):
            lines += [frame.rstrip() for frame in traceback.format_tb(error.__traceback__)]
            lines.append(f"{type(error).__module__}.{type(error).__qualname__} {_codes(error)}".rstrip())
        return "\n".join(lines)


def _message(record: logging.LogRecord) -> str:
    # A library may have filled its message in already, with whatever it read from a file.
    is_template = record.name.startswith("facedb.") or (record.args and record.name.startswith(("django.", "waitress")))
    if not is_template or not isinstance(record.msg, str):
        return f"see {record.pathname}, line {record.lineno}"
    values = iter(record.args if isinstance(record.args, tuple) else ())
    return PLACEHOLDER.sub(lambda _: _shown(next(values, None)), record.msg)


def _shown(value: object) -> str:
    return str(value) if isinstance(value, int | float | UUID) else "…"


def _codes(error: BaseException) -> str:
    number = getattr(error, "errno", None)
    codes = (
        isinstance(number, int) and os.strerror(number),
        getattr(error, "sqlite_errorname", None),
        getattr(error, "sqlstate", None),
        getattr(getattr(error, "diag", None), "constraint_name", None),
    )
    return " ".join(f"[{code}]" for code in codes if code)
