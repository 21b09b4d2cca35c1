import shutil
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from facedb import access
from facedb.access.datasets import obstacle, visible_datasets
from facedb.actions import datasets, exports
from facedb.downloads.datasets import changes_file
from facedb.exports.orders import FORMATS, FRAMES, TABLES, Order
from facedb.management import studies
from facedb.models import Dataset, Purpose, Role, ScanKind, SourceKind, Study, Track, User
from facedb.queries.analyses import default_kind
from facedb.queries.cohort_criteria import Criteria, Splitting
from facedb.queries.cohort_flow import Step, select
from facedb.queries.cohort_summary import described
from facedb.queries.datasets import altered_parts

ACTIONS = {
    "preview": "count a cohort at each exclusion, and describe it",
    "freeze": "freeze a cohort under a name",
    "list": "list the datasets",
    "export": "write a dataset to a file",
    "analyse": "run an analysis on a dataset, and print its result",
    "compare": "print, as CSV, what changed from one dataset to another",
    "verify": "work out a dataset's checksums again",
    "successor": "freeze a dataset again, less those who withdrew or were erased",
    "allow": "let a covariate leave the study, or a member export faces",
    "forbid": "undo allow",
}


class Command(studies.StudyCommand):
    help = "Freeze cohorts into datasets, and compare, analyse and export them."
    roles = (Role.COORDINATOR, Role.STATISTICIAN)

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
        of = {name: actions.add_parser(name, help=words, description=words) for name, words in ACTIONS.items()}
        for name in ("freeze", "export", "analyse", "compare", "verify", "successor"):
            of[name].add_argument("name", help="the dataset's name")
        for name in ("preview", "freeze"):
            _add_criteria(of[name])
        usual, add = Splitting(), of["freeze"].add_argument
        add("--shares", nargs=3, type=float, default=usual.shares, metavar=("TRAIN", "VALIDATION", "TEST"))
        add("--stratify", nargs="*", default=usual.stratify, metavar="VARIABLE", help="default: centre sex")
        add("--seed", type=int, default=usual.seed)
        add("--like", metavar="DATASET", help="its subjects keep their splits")
        add = of["export"].add_argument
        add("--out", type=Path, required=True)
        add("--format", choices=FORMATS, help="default: by the end of --out, where .zip is the archive")
        add("--table", choices=TABLES, default="", help="default: the format's usual one")
        add("--frame", choices=FRAMES, default="", help="of coordinates; default: raw")
        add("--with-doubted", action="store_true", help="also what a model doubted or failed at")
        add("--with-scans", action="store_true", help="an archive also holds the images or meshes")
        add("--with-fits", action="store_true", help="an archive also holds the dense fits")
        of["analyse"].add_argument("analysis", help="as for `facedb analyse`")
        of["analyse"].add_argument("--set", action="append", default=[], metavar="PARAMETER=VALUE")
        of["analyse"].add_argument("--json", action="store_true", help="print the whole result as JSON")
        of["compare"].add_argument("later", help="the other dataset's name")
        of["successor"].add_argument("--as", dest="new_name", default="", metavar="NAME")
        for name in ("allow", "forbid"):
            what = of[name].add_mutually_exclusive_group(required=True)
            what.add_argument("--covariate")
            what.add_argument("--faces", metavar="USER")
        for each in of.values():
            super().add_arguments(each)

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        self.study, self.user = study, user
        getattr(self, f"_{options['action']}")(options)

    def _dataset(self, name: str) -> Dataset:
        return studies.choose(visible_datasets(self.user).filter(study=self.study), "name", name, "the dataset")

    def _criteria(self, options: dict[str, Any]) -> Criteria:
        def ids(rows: Any, option: str) -> list[str]:
            rows = rows.filter(study=self.study)
            return [str(studies.choose(rows, "name", name, f"--{option}").pk) for name in options[option]]

        where: dict[str, list[str]] = {}
        for name, value in _pairs(options["where"], "--where"):
            where.setdefault(name, []).append(value)
        try:
            ranges = {
                n: [float(e) if e else None for e in ends.split(":")] for n, ends in _pairs(options["range"], "--range")
            }
        except ValueError as error:
            raise CommandError("Give --range as age_years=18:65. Either end may be left out.") from error
        kind, version = options["kind"] or default_kind(self.study), ""
        if options["protocol"]:
            versions = {str(each): str(each.pk) for each in self.study.protocol_versions.filter(scan_kind=kind)}
            if not (version := versions.get(options["protocol"], "")):
                raise CommandError(f"Give --protocol as one of: {', '.join(versions) or '(there are none)'}.")
        return Criteria(
            kind=kind,
            protocol_version=version,
            centres=ids(access.data_centres(self.user), "centre"),
            sources=ids(access.visible_sources(self.user), "rater"),
            where=where,
            ranges=ranges,
            **{key: options[key] for key in ("track", "consent", "source_kinds", "mean", "complete", "first_scan")},
        )

    def _print(self, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        lines = [header, *(["" if cell is None else str(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            self.stdout.write("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
        self.stdout.write("")

    def _print_flow(self, steps: Iterable[dict[str, Any]]) -> None:
        counted = (Step(**step) for step in steps)
        rows = (
            (each.reason or "(all on record)", each.n_subjects, each.n_scans, each.n_placements) for each in counted
        )
        self._print(("Remaining after", "Subjects", "Scans", "Placements"), rows)

    def _print_frozen(self, dataset: Dataset) -> None:
        self._print_flow(dataset.provenance["flow"])
        self.stdout.write(f"Frozen as {dataset.name}, with id {dataset.pk} and SHA-256 {dataset.sha256}.")

    def _preview(self, options: dict[str, Any]) -> None:
        chosen = select(self.user, self.study, self._criteria(options))
        self._print_flow(map(asdict, chosen.steps))
        for summary in described(chosen.records).values():
            self._print(summary.header, summary.rows)

    def _freeze(self, options: dict[str, Any]) -> None:
        like = str(self._dataset(options["like"]).pk) if options["like"] else ""
        splitting = Splitting(options["shares"], options["stratify"], options["seed"], like)
        self._print_frozen(
            datasets.freeze(self.study, options["name"], self._criteria(options), splitting, by=self.user)
        )

    def _successor(self, options: dict[str, Any]) -> None:
        self._print_frozen(datasets.freeze_successor(self._dataset(options["name"]), options["new_name"], by=self.user))

    def _list(self, options: dict[str, Any]) -> None:
        rows = (
            (
                d.name,
                f"{d.created_at:%Y-%m-%d}",
                d.protocol_version,
                d.n_subjects,
                d.sha256[:12],
                obstacle(self.user, d),
            )
            for d in visible_datasets(self.user).filter(study=self.study)
        )
        self._print(("Name", "Frozen", "Protocol", "Subjects", "SHA-256", "Notice"), rows)

    def _export(self, options: dict[str, Any]) -> None:
        out, dataset = options["out"], self._dataset(options["name"])
        fitting = [name for name, each in FORMATS.items() if out.name.lower().endswith(each.suffix)]
        if not (kind := options["format"] or (fitting and fitting[-1])):
            raise CommandError(
                f"Give --format, or end --out in one of {', '.join(f.suffix for f in FORMATS.values())}."
            )
        if not out.parent.is_dir():
            raise CommandError(f"There is no folder {out.parent}.")
        order = Order(kind, **{key: options[key] for key in Order().options()})
        export = exports.request_export(dataset, order, by=self.user)
        job = studies.see_through(export.job)
        export.refresh_from_db()
        with exports.open_export(export, by=self.user) as stored, out.open("wb") as file:
            shutil.copyfileobj(stored, file, 2**20)
        self.stdout.write(f"{out}: {export.n_bytes:,} bytes, SHA-256 {export.sha256}.\n{job.message}".strip())

    def _analyse(self, options: dict[str, Any]) -> None:
        # These load every analysis, which no other action needs.
        from analytics.analyses import analyses
        from analytics.errors import BadParameter
        from facedb.actions.analyses import request_run
        from facedb.management.analyse import printed
        from facedb.queries.analyses import on_dataset

        if not (analysis := analyses().get(options["analysis"])):
            raise CommandError(f"Give the analysis as one of: {', '.join(analyses())}.")
        given: dict[str, list[str]] = {}
        for name, value in _pairs(options["set"], "--set"):
            given.setdefault(name, []).append(value)
        try:
            question = on_dataset(self._dataset(options["name"]), analysis, "", analysis.changed(given))
        except BadParameter as error:
            raise CommandError(str(error)) from error
        run = request_run(question, by=self.user)
        studies.see_through(run.job)
        run.refresh_from_db()
        assert run.result
        self.stdout.write(printed(run.result, as_json=options["json"]), ending="")

    def _compare(self, options: dict[str, Any]) -> None:
        earlier, later = self._dataset(options["name"]), self._dataset(options["later"])
        self.stdout.write(changes_file(earlier, later, by=self.user).content.decode(), ending="")

    def _verify(self, options: dict[str, Any]) -> None:
        dataset = self._dataset(options["name"])
        if altered := altered_parts(dataset):
            raise CommandError(f"These parts are not as they were frozen: {', '.join(altered)}.")
        self.stdout.write(f"{dataset.name} is as it was frozen: SHA-256 {dataset.sha256}.")

    def _allow(self, options: dict[str, Any], *, is_allowed: bool = True) -> None:
        if name := options["covariate"]:
            if not (covariate := self.study.covariates.filter(name=name).first()):
                names = ", ".join(self.study.covariates.values_list("name", flat=True))
                raise CommandError(f"Give --covariate as one of: {names or '(there are none)'}.")
            exports.release_covariate(covariate, is_allowed, by=self.user)
            self.stdout.write(f"{name} may {'now' if is_allowed else 'no longer'} leave the study.")
            return
        members = access.visible_memberships(self.user).filter(study=self.study, role__in=self.roles)
        if not (members := members.filter(user__username__iexact=options["faces"])):
            raise CommandError(f"{options['faces']} is no coordinator or statistician at a centre that you coordinate.")
        for member in members:
            exports.permit_faces(member, is_allowed, by=self.user)
        self.stdout.write(f"{options['faces']} may {'now' if is_allowed else 'no longer'} export faces.")

    def _forbid(self, options: dict[str, Any]) -> None:
        self._allow(options, is_allowed=False)


def _add_criteria(parser: ArgumentParser) -> None:
    def several(option: str, **options: Any) -> None:
        parser.add_argument(option, action="append", default=[], **options)

    parser.add_argument("--kind", choices=ScanKind.values, help="of scan; default: mesh, if the study has any")
    parser.add_argument("--track", choices=Track.values, default="", help="for lateral photographs")
    parser.add_argument("--protocol", help="only this version, such as 'face20 v1'; default: the one in force")
    several("--centre", help="repeat this and the next five for several; default: all")
    several("--consent", choices=Purpose.values, help="besides consent to analysis")
    several("--where", metavar="VARIABLE=VALUE", help="such as diagnosis=palsy, visit=1 or quality=good")
    several("--range", metavar="VARIABLE=LEAST:GREATEST", help="such as age_years=18:65")
    several("--rater", help="an annotator, a model, a tool or Consensus")
    several("--rater-kind", dest="source_kinds", choices=SourceKind.values)
    parser.add_argument("--mean", action="store_true", help="average the annotators into one placement a scan")
    parser.add_argument("--complete", action="store_true", help="only placements with every landmark")
    parser.add_argument("--first-scan", action="store_true", help="only each subject's first scan")


def _pairs(given: Sequence[str], option: str) -> list[tuple[str, str]]:
    if any("=" not in each for each in given):
        raise CommandError(f"Give {option} as NAME=VALUE.")
    return [(name.strip(), value.strip()) for name, _, value in (each.partition("=") for each in given)]
