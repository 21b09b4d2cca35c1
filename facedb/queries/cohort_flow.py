"""Apply a cohort's criteria one after another, and count who is left after each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Count, Q

from analytics import groups
from analytics.arrays import BoolArray, IntArray
from analytics.cohort import in_words
from analytics.lazy import pd
from facedb import access
from facedb.access.datasets import withheld_names
from facedb.access.sessions import blind_scans
from facedb.errors import Refused
from facedb.models import Centre, ProtocolVersion, Purpose, Quality, Scan, ScanKind, SourceKind, Study, User
from facedb.queries.cohort_criteria import Criteria
from facedb.queries.protocols import current_protocol
from facedb.queries.records import LACKS_FIRST, Records, frame_of, released
from facedb.queries.records_live import live_records

WORDS = {"age_years": "age in years", "scale_basis": "source of the scale"}


@dataclass(frozen=True)
class Step:
    """What remains once those are left out for whom `reason` holds. Placements count from when there are any."""

    reason: str
    n_subjects: int
    n_scans: int
    n_placements: int | None = None

    @classmethod
    def after(cls, reason: str, records: Records, kept: BoolArray) -> Step:
        scans = records.scan[kept]
        return cls(reason, groups.n_distinct(records.subject_of_scan[scans]), groups.n_distinct(scans), len(scans))


@dataclass(frozen=True)
class Selection:
    """usable: all that the criteria chose from. Only `records` has the covariates that are withheld."""

    centres: list[Centre]
    usable: Records
    records: Records
    steps: list[Step]


def in_words_of(name: str) -> str:
    return WORDS.get(name, name.replace("_", " "))


def select(user: User, study: Study, criteria: Criteria, *, blobs: Sequence[str] = ("statuses",)) -> Selection:
    """Raises `Refused` where the criteria name something that this user's data do not have."""
    centres = access.data_centres(user).filter(study=study)
    if criteria.centres and len(centres := centres.filter(pk__in=criteria.centres)) < len(set(criteria.centres)):
        raise Refused("A centre of this cohort is not among those that you may read.")
    version = _version(study, criteria)
    only: dict[str, Any] = {"protocol_version": version} if criteria.protocol_version else {}
    records = live_records(user, version, list(centres), blobs=blobs, **only)
    usable, steps = released(records), _first_steps(criteria.kind, list(centres))

    reason = f"No landmarks under {version}" if only else "No landmarks"
    if blind_scans(user).filter(kind=criteria.kind, visit__subject__centre__in=centres).exists():
        reason += ", or you annotate the scan blind"
    has_points = records.placements["id"].notna().to_numpy()
    kept = np.ones(len(records), dtype=bool)
    steps.append(Step.after(reason, records, has_points))

    def narrow(rules: Iterator[tuple[str, BoolArray]]) -> BoolArray:
        for reason, meets in rules:
            kept[~meets] = False
            steps.append(Step.after(reason, records, kept & has_points))
        return kept.copy()

    wanted = narrow(_rules_of_scans(user, usable, criteria))
    narrow(_rules_of_points(user, usable, criteria))
    # A model's doubts and failures stay beside the points of others, where its accuracy must count them.
    used = kept & records.is_used
    if (kept & has_points & ~used).any():
        steps.append(Step.after("The model doubts its points, and nobody accepted them", records, used))
    if criteria.complete:
        used &= records.is_placed.all(axis=1)
        steps.append(Step.after("A landmark is missing", records, used))
    first, visits = _first_scans(records, used), records.scans["visit"].to_numpy()
    lacking = records.scans[LACKS_FIRST].to_numpy(dtype=bool) & _wants_first(records, criteria)
    lacking[records.scan] |= visits[first] != visits[_first_scans(records, wanted)]
    records = replace(records, scans=records.scans.assign(**{LACKS_FIRST: lacking}))
    if criteria.first_scan:
        used &= records.scan == first
        steps.append(Step.after("Not the subject's first scan", records, used))
        if (is_follow_up := used & lacking[records.scan]).any():
            used &= ~is_follow_up
            steps.append(Step.after("The subject's first visit has no usable scan", records, used))
    aside = kept & ~records.is_used & np.isin(records.scan, records.scan[used])
    return Selection(list(centres), usable, records.keep(used | aside), steps)


def _wants_first(records: Records, criteria: Criteria) -> BoolArray:
    """For each scan, whether the cohort would take its subject's first. One that it would not is not missed."""
    wants = np.full(len(records.scans), not criteria.where.get("visit"))
    if expressions := [each.casefold() for each in criteria.where.get("expression", ())]:
        wants &= np.array([each.casefold() in expressions for each in records.scans["first_expression"]], dtype=bool)
    least, greatest = criteria.ranges.get("age_years", (None, None))
    ages = records.scans["first_age_years"].to_numpy(dtype=float)
    return np.asarray(wants & ~(ages < (least or -np.inf)) & ~(ages > (np.inf if greatest is None else greatest)))


def _first_scans(records: Records, among: BoolArray) -> IntArray:
    """For each placement, its subject's first scan with one of some placements; -1 if there is none."""
    scans, first = np.unique(records.scan[among]), np.full(len(records.scans), -1)
    subjects, position = np.unique(records.subject_of_scan[scans], return_index=True)
    first[subjects] = scans[position]
    return first[records.subject_of_scan[records.scan]]


def _version(study: Study, criteria: Criteria) -> ProtocolVersion:
    versions, kind = study.protocol_versions.filter(scan_kind=criteria.kind), ScanKind(criteria.kind).label
    if criteria.protocol_version:
        version = versions.filter(pk=criteria.protocol_version).first()
    else:
        version = current_protocol(study, criteria.kind, criteria.track)
    if version is None:
        raise Refused(f"This study has no {'such ' * bool(criteria.protocol_version)}protocol for this kind: {kind}.")
    return version


def _first_steps(kind: str, centres: Sequence[Centre]) -> list[Step]:
    """Consent comes before any criterion, so that no count tells anything about those who gave none."""
    scans = Scan.objects.filter(kind=kind, visit__subject__centre__in=centres)
    consented = scans.filter(access.consents("visit__subject", Purpose.ANALYSIS))
    counts = {"n_subjects": Count("visit__subject", distinct=True), "n_scans": Count("pk")}
    return [
        Step("", **scans.aggregate(**counts)),
        Step("No consent to analysis", **consented.aggregate(**counts)),
        Step("The scan was rejected", **consented.filter(~Q(quality=Quality.REJECTED)).aggregate(**counts)),
    ]


def _rules_of_scans(user: User, records: Records, criteria: Criteria) -> Iterator[tuple[str, BoolArray]]:
    """Yield each ground for exclusion, and the placements that it spares."""
    scan, study = records.scan, records.version.study
    for purpose in sorted(set(criteria.consent) - {Purpose.ANALYSIS}):
        granted = frame_of(access.consenting(Purpose(purpose)).filter(centre__study=study), ids=("id",))["id"]
        yield f"No consent to {purpose}", records.scans["subject_id"].isin(granted).to_numpy()[scan]
    for name, wanted in criteria.where.items():
        if wanted:
            values = variable(records, name, is_number=False)
            found = {value: value.casefold() for value in values.unique()}
            if odd := [each for each in wanted if each.casefold() not in found.values()]:
                known = in_words([f"'{value}'" for value in sorted(found)], most=20) or "none"
                raise Refused(f"No usable scan has the {in_words_of(name)} '{odd[0][:100]}'. There are: {known}.")
            words = in_words([each or "unknown" for each in wanted], joint="or")
            meets = values.map(found).isin([each.casefold() for each in wanted])
            yield f"The {in_words_of(name)} is not {words}", meets.to_numpy()[scan]
    for name, (least, greatest) in criteria.ranges.items():
        if ends := [f"{word} {end:g}" for word, end in (("under", least), ("over", greatest)) if end is not None]:
            meets = variable(records, name, is_number=True).between(
                -np.inf if least is None else least, np.inf if greatest is None else greatest
            )
            yield f"The {in_words_of(name)} is {in_words([*ends, 'unknown'], joint='or')}", meets.to_numpy()[scan]


def _rules_of_points(user: User, records: Records, criteria: Criteria) -> Iterator[tuple[str, BoolArray]]:
    """The same for grounds that make a scan unusable, rather than unwanted."""
    scan, study = records.scan, records.version.study
    if criteria.kind == ScanKind.MESH:
        yield "The scan has no scale in millimetres", records.scans["mm_per_unit"].notna().to_numpy()[scan]

    if criteria.sources:
        named = access.visible_sources(user).filter(study=study, pk__in=criteria.sources)
        if len(named) < len(set(criteria.sources)):
            raise Refused("A source of this cohort has no annotations that you may read.")
        chosen = records.sources["id"].isin([UUID(str(key)).hex for key in criteria.sources]).to_numpy()
        yield f"Not placed by {in_words([each.name for each in named], joint='or')}", chosen[records.source]
    for kinds in filter(None, (criteria.source_kinds, [SourceKind.PERSON.value] * criteria.mean)):
        chosen = records.sources["kind"].isin(kinds).to_numpy()
        yield f"Not placed by a {in_words(list(kinds), joint='or')}", chosen[records.source]
    made_under = records.placements["protocol"].to_numpy()
    if not (shares_landmarks := np.any(records.unchanged, axis=1)[made_under] | (made_under < 0)).all():
        yield f"Its protocol shares no landmark with {records.version}", shares_landmarks


def variable(records: Records, name: str, *, is_number: bool | None = None) -> pd.Series:
    known = [key for key, dtype in records.variables.dtypes.items() if is_number in (None, dtype.kind == "f")]
    if name not in known:
        if name in withheld_names(records.version.study):
            raise Refused(f"The covariate {name} is withheld. A coordinator can release it, under What may leave.")
        what = {None: "variable", True: "number", False: "text variable"}[is_number]
        raise Refused(f"There is no {what} '{name[:100]}'. There are: {', '.join(map(str, known))}.")
    return records.variables[name]
