"""The commands that work on files, a module for each, and what they share. None needs a database."""

import argparse
import csv
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from analytics.errors import BadParameter
from landmarking.errors import UnreadableFile
from landmarking.formats.csv_writing import safe_cell

WriteRows = Callable[[Iterable[Iterable[Any]]], None]


def command_parser(command: str, description: str, epilog: str = "") -> argparse.ArgumentParser:
    """The epilog keeps its own lines."""
    return argparse.ArgumentParser(
        f"facedb {command}", None, textwrap.fill(description, 100), epilog, [], argparse.RawDescriptionHelpFormatter
    )


def run(
    parser: argparse.ArgumentParser,
    argv: Sequence[str],
    work: Callable[[argparse.Namespace], int],
    refusals: tuple[type[Exception], ...] = (UnreadableFile, BadParameter),
) -> int:
    """Return the exit status: that of `work`, or 2 for input that cannot be used."""
    refusals = (OSError, *refusals)
    try:
        return work(parser.parse_args(argv))
    except refusals as error:
        say(f"{parser.prog}: {cause(error)}")
        return 2


def cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} cannot be opened: {error.strerror}."
    return str(error)


def say(text: str) -> None:
    print(text, file=sys.stderr)


def positive(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError("it must be a positive number.")
    return float(text)


def files_in(given: Iterable[Path], suffixes: tuple[str, ...]) -> list[Path]:
    """A folder stands for the files in and below it. An empty one stays, to be reported."""
    found: list[Path] = []
    for each in given:
        found += sorted(path for path in each.rglob("[!.]*") if path.name.lower().endswith(suffixes)) or [each]
    return list(dict.fromkeys(found))


@contextmanager
def table_file(path: Path, header: Sequence[str]) -> Iterator[WriteRows]:
    """Open a CSV file that is safe in a spreadsheet, to write its rows as they come."""
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(safe_cell, header))
        yield lambda rows: writer.writerows(map(safe_cell, row) for row in rows)
