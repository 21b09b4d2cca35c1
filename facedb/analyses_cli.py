"""`facedb analyse`: statistics on a table, with no database."""

import argparse
import json
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from analytics.analyses import analyses
from analytics.analysis import TOPICS, Analysis
from analytics.cohort import Cohort
from analytics.errors import BadParameter
from analytics.population.joining import FACTOR, joined
from analytics.reports.text import result_text
from analytics.results import Result
from landmarking.cohorts import UNITS, read_cohort, read_pairs
from landmarking.errors import UnreadableFile
from landmarking.trait_tables import read_shapes

EPILOG = """\
A landmark table has subject, landmark, x and y, and may have z, rater, repeat, centre, visit and covariates.
A table of ratings has subject, rater and value; or subject and a column for each of the raters or methods.
A table of traits has subject or specimen, a column for each number, and may have group, family and zygosity.
Twins may come as pair, zygosity, y1 and y2, and families as family, father, mother and child.
The exit status is 2 for input that cannot be used, and 1 where nothing at all was estimable.
"""
# A table holds no dense fits.
STUDY_ONLY = ("points", "spacing")


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    analysis = analyses()[arguments.method]
    given = {p.name: value for p in analysis.parameters if (value := getattr(arguments, p.name, None)) is not None}
    try:
        space = Path(given["space"]).read_bytes() if "space" in given else b""
        given |= {"space": Path(given["space"]).name} if space else {}
        analysis.options(given)
        cohort = Cohort.empty() if analysis.takes == "nothing" else _read(arguments.table, arguments)
        cohort = replace(cohort, stored=space) if space else cohort
        if (
            analysis.name == "twins"
            and "family_role" in cohort.scans.factors
            and "zygosity" not in cohort.scans.factors
        ):
            print("The table has families and no twins, so this is `facedb analyse families`.", file=sys.stderr)
            analysis = analyses()["families"]
        if "specimen" in cohort.scans.factors and hasattr(arguments, "scans"):
            given = {"scans": "all"} | given
        if other := getattr(arguments, "other_table", None):
            if {"compare", "baseline", "group"} & set(given):
                raise BadParameter("With --against the tables are the groups: drop --compare, --baseline and --group.")
            names = (arguments.table.name, other.name) if arguments.table.name != other.name else ("first", "second")
            cohort = joined(cohort, _read(other, arguments), names)
            given |= {"compare": FACTOR, "baseline": names[1]}
        result = analysis.compute(cohort, given)
        if arguments.out:
            _write(result, arguments.out, arguments.table.name if "table" in arguments else "FaceDB")
    except (UnreadableFile, BadParameter) as error:
        print(f"facedb analyse: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"facedb analyse: {error.filename}: {error.strerror}.", file=sys.stderr)
        return 2
    text = printed(result, as_json=arguments.json)
    sys.stdout.write(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    return int(all(section.not_estimable for section in result.sections))


def _parser() -> argparse.ArgumentParser:
    # A table has no surfaces, and none of what else only a study holds.
    offered = [each for each in analyses().values() if each.takes in ("landmarks", "ratings", "shapes", "nothing")]
    layout = {"epilog": f"{_by_question(offered)}\n\n{EPILOG}", "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = argparse.ArgumentParser("facedb analyse", description="Run a statistical method on a table.", **layout)  # type: ignore[arg-type]
    methods = parser.add_subparsers(dest="method", required=True, metavar="METHOD", help="one of those below")
    for analysis in offered:
        _add_arguments(methods.add_parser(analysis.name, description=analysis.question), analysis)
    return parser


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


def _read(table: Path, arguments: argparse.Namespace) -> Cohort:
    read = read_shapes if analyses()[arguments.method].takes == "shapes" else read_cohort
    return read(
        table.name,
        table.read_bytes(),
        pairs=arguments.pairs and read_pairs(arguments.pairs.name, arguments.pairs.read_bytes()),
        tools=arguments.tool and [tool for tool in arguments.tool if tool],
        swap_sides=arguments.swap_sides,
        unit=arguments.unit or "",
        with_face=bool(arguments.out),
    )


def printed(result: Result, *, as_json: bool) -> str:
    return _json(result) if as_json else result_text(result)


def _json(result: Result) -> str:
    return json.dumps(result.export(), indent=1, allow_nan=False) + "\n"


def _write(result: Result, folder: Path, subject: str) -> None:
    from facedb import analyses_files  # only this needs the spreadsheet library

    (folder / "tables").mkdir(parents=True, exist_ok=True)
    (folder / "report.html").write_bytes(analyses_files.report_html(result, subject=subject, made_at=datetime.now(UTC)))
    (folder / "tables.xlsx").write_bytes(analyses_files.workbook(result))
    (folder / "result.json").write_text(_json(result), encoding="utf-8")
    for key, table in result.tables.items():
        (folder / "tables" / f"{key}.csv").write_bytes(analyses_files.table_csv(table, **result.marks))
    for attachment in result.attachments:
        if attachment.title:
            path = folder / "tables" if attachment.name.endswith(".csv") else folder
            (path / attachment.name).write_bytes(analyses_files.attachment_file(attachment, **result.marks))
    print(f"Wrote {folder / 'report.html'}, and the tables beside it.", file=sys.stderr)
