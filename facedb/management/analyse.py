"""`facedb analyse`: statistics on a table, with no database."""

import argparse
import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from analytics.analysis import TOPICS, Analysis
from analytics.reports.text import result_text
from analytics.results import Result
from facedb.exports.results import attachment_file, report_html, table_csv, workbook
from landmarking.analysing import analyse, table_analyses
from landmarking.cohorts import UNITS, read_pairs
from landmarking.commands import command_parser, run, say

EPILOG = """\
A landmark table has subject, landmark, x and y, and may have z, rater, repeat, centre, visit and covariates.
A table of ratings has subject, rater and value; or subject and a column for each of the raters or methods.
A table of traits has subject or specimen, a column for each number, and may have group, family and zygosity.
Twins may come as pair, zygosity, y1 and y2, and families as family, father, mother and child.
The exit status is 2 for input that cannot be used, and 1 where nothing at all was estimable.
"""
# A table holds no dense fits.
STUDY_ONLY = ("points", "spacing")


def main(argv: Sequence[str]) -> int:
    offered = list(table_analyses().values())
    parser = command_parser("analyse", "Run a statistical method on a table.", f"{_by_question(offered)}\n\n{EPILOG}")
    methods = parser.add_subparsers(dest="analysis", required=True, metavar="METHOD", help="one of those below")
    for analysis in offered:
        own = methods.add_parser(analysis.name, description=analysis.question)
        if analysis.name in argv:  # there are hundreds of options in all
            _add_arguments(own, analysis)
    return run(parser, argv, _analyse)


def _analyse(arguments: argparse.Namespace) -> int:
    given = {
        name: value for name, value in vars(arguments).items() if value is not None and name not in ("json", "out")
    }
    if pairs := given.get("pairs"):
        given["pairs"] = read_pairs(pairs.name, pairs.read_bytes())
    if "tools" in given:
        given["tools"] = list(filter(None, given["tools"]))
    result = analyse(given.pop("analysis"), given.pop("table", None), **given, with_face=bool(arguments.out))
    if result.analysis != arguments.analysis:
        say("The table has families and no twins, so this is `facedb analyse families`.")
    if arguments.out:
        _write(result, arguments.out, arguments.table.name if "table" in arguments else "FaceDB")
    text = printed(result, as_json=arguments.json)
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
    return int(all(section.not_estimable for section in result.sections))


def _by_question(offered: list[Analysis]) -> str:
    blocks = []
    for topic, (_, question) in TOPICS.items():
        if lines := [f"  {each.name:<21}{each.question}" for each in offered if each.topic == topic]:
            blocks.append("\n".join([question, *lines]))
    return "\n\n".join(blocks).replace("%", "%%")


def _add_arguments(parser: argparse.ArgumentParser, analysis: Analysis) -> None:
    if analysis.takes != "nothing":
        parser.add_argument("table", type=Path, metavar="TABLE.csv", help="a CSV or Excel file")
        parser.add_argument(
            "--pairs", type=Path, metavar="PAIRS.csv", help="columns left and right; default: _l and _r"
        )
        parser.add_argument("--swap-sides", action="store_true", help="left and right are named from the viewer's side")
        parser.add_argument("--unit", choices=list(UNITS), help="default: from the headings, or the size of 3D faces")
        parser.add_argument(
            "--tool",
            dest="tools",
            action="append",
            metavar="RATER",
            help="a rater that is software; repeat for several, or give '' for none; default: told from the names",
        )
    if analysis.compares_tables:
        parser.add_argument(
            "--against", dest="other_table", type=Path, metavar="OTHER.csv", help="a second table, as the baseline"
        )
    parser.add_argument("--json", action="store_true", help="print JSON, at full precision")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write the report and the tables into this folder")
    for parameter in analysis.parameters:
        if analysis.takes == "shapes" and parameter.name in STUDY_ONLY:
            continue
        several = isinstance(parameter.default, tuple)
        default = parameter.text(parameter.default)
        parser.add_argument(
            f"--{parameter.name}",
            action="append" if several else "store",
            choices=list(dict(parameter.choices)) or None,
            help=" ".join(
                [
                    f"{parameter.label}. {parameter.help}",
                    "Repeat for several." * several,
                    default and f"Default: {default}.",
                ]
            ).replace("%", "%%"),
        )


def printed(result: Result, *, as_json: bool) -> str:
    return _json(result) if as_json else result_text(result)


def _json(result: Result) -> str:
    """On one line: indenting would take Python's slow encoder."""
    return json.dumps(result.export(), allow_nan=False) + "\n"


def _write(result: Result, folder: Path, subject: str) -> None:
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_bytes(report_html(result, subject=subject, made_at=datetime.now(UTC)))
    (folder / "tables.xlsx").write_bytes(workbook(result))
    (folder / "result.json").write_text(_json(result), encoding="utf-8")
    for key, table in result.tables.items():
        (folder / "tables" / f"{key}.csv").write_bytes(table_csv(table, **result.marks))
    for attachment in result.attachments:
        if attachment.title:
            path = folder / "tables" if attachment.name.endswith(".csv") else folder
            (path / attachment.name).write_bytes(attachment_file(attachment, **result.marks))
    say(f"Wrote {folder / 'report.html'}, and the tables beside it.")
