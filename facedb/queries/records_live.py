"""Read the annotations that a user may analyse now."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce

from analytics.lazy import pd
from analytics.palsy.expressions import are_at_rest
from analytics.visits import Place
from facedb import access
from facedb.access.datasets import shown_value
from facedb.access.grades import IN_ORDER, current_ratings, is_of_rejects
from facedb.access.records import is_trusted
from facedb.models import Annotation, Centre, MemberState, ProtocolVersion, Scan, SourceKind, Study, User, Verdict
from facedb.models.sessions import Turn
from facedb.models.subjects import CovariateType
from facedb.queries.model_versions import active_first
from facedb.queries.records import DETAILS, LACKS_FIRST, OF_FIRST, Records, frame_of, positions, protocols_of, typed
from facedb.queries.transfers import outdated_transfers
from facedb.queries.visits import SOLE, Key, is_order_guessed, places_of

CENTRE = "scan__visit__subject__centre__in"


def live_records(
    user: User,
    version: ProtocolVersion,
    centres: Sequence[Centre],
    *,
    blobs: Sequence[str] = ("points",),
    subjects: Sequence[UUID] | None = None,
    **only: Any,
) -> Records:
    """Return the usable placements of the version's kind of scan and track. only: conditions on the annotations."""
    study, protocols = version.study, protocols_of(version.study)
    of_scans = {"kind": version.scan_kind, "visit__subject__centre__in": centres}
    of_scans |= {} if subjects is None else {"visit__subject__in": subjects}
    chosen = {f"scan__{path}": value for path, value in of_scans.items()}
    only["protocol_version__track"] = version.track
    rows = frame_of(
        access.usable_annotations(user, with_doubted=True).filter(**chosen, **only),
        ids=("id", "scan", "source", "protocol_version"),
        texts=("assisted_by", "created_at", "placed_on"),
        values=("repeat", "frame", *blobs),
    )
    rows["protocol"] = positions(rows["protocol_version"], list(protocols))
    scans, places = _scans(Scan.objects.filter(**of_scans), study)
    first = scans.drop_duplicates("subject_id").set_index("subject_id")
    scans = scans[scans["id"].isin(rows["scan"])].reset_index(drop=True)
    scans = scans.assign(**{f"first_{name}": scans["subject_id"].map(first[name]) for name in ("rank", *OF_FIRST)})
    first_placed = scans.groupby("subject_id", sort=False)["rank"].transform("first")
    scans[LACKS_FIRST] = (first_placed > scans["first_rank"]).astype(bool)
    scans["is_order_guessed"] = is_order_guessed(places, scans["subject_id"].tolist(), scans["visit"].tolist())
    sources = _sources(study)
    rows = _with_failures(_newest_versions(rows), sources, chosen, version.track)

    scan, source = positions(rows["scan"], scans["id"]), positions(rows["source"], sources["id"])
    doubted = Annotation.objects.filter(~is_trusted(), **chosen, source__kind=SourceKind.MODEL)
    is_doubted = rows["id"].isin(frame_of(doubted, ids=("id",))["id"]).to_numpy()
    states = np.array([MemberState.USED.value, MemberState.DOUBTED.value, MemberState.FAILED.value], dtype=object)
    # An import's date is not the day on which its points were placed.
    is_dated = sources["user"].notna().to_numpy()[source] | rows["placed_on"].notna().to_numpy()
    placements = rows[["id", "protocol", "repeat", "frame", *blobs]].assign(
        scan=scan,
        source=source,
        state=pd.Series(states[np.where(rows["id"].isna(), 2, is_doubted)], index=rows.index, dtype=object),
        assisted=rows["assisted_by"].notna(),
        day=np.where(is_dated, rows["day"].to_numpy(dtype=float), np.nan),
    )
    placements = placements.astype({"protocol": int, "repeat": int, "frame": int})
    kept = ("id", "subject_id", "scale_id", "mm_per_unit", "split", "is_order_guessed", LACKS_FIRST)
    return Records(
        version,
        list(protocols.values()),
        scans[[*kept, *DETAILS, *(f"first_{name}" for name in OF_FIRST)]],
        _covariates(scans, study, centres, subjects).assign(**_transfer_flag(scans, rows) if version.track else {}),
        sources.drop(columns="user"),
        placements.sort_values(["scan", "source", "repeat", "frame"], ignore_index=True),
    )


def _sources(study: Study) -> pd.DataFrame:
    """Models come last. Left to their empty model, people would sort one way on SQLite and the other on PostgreSQL."""
    return frame_of(
        study.sources.order_by(
            Case(When(model_version=None, then=0), default=1), *active_first("model_version"), "name"
        ),
        ids=("id", "model_version", "user"),
        values=("name", "kind"),
    )


def _scans(scans: QuerySet[Scan], study: Study) -> tuple[pd.DataFrame, dict[Key, Place]]:
    """An analysis that takes one scan for each subject takes the first, so that is the earliest one at rest."""
    covariates = ["visit__subject__covariates", "visit__covariates"] * study.covariates.exists()
    frame = frame_of(
        scans,
        ids=("id", "visit_id", "visit__subject", "scale_id"),
        texts=("visit__date", "visit__created_at", "created_at"),
        values=(*DETAILS.values(), "scale__mm_per_unit", *covariates),
    )
    names = {path: name for name, path in DETAILS.items()}
    frame = frame.rename(columns=names | {"visit__subject": "subject_id", "scale__mm_per_unit": "mm_per_unit"})
    places = _visit_places(frame)
    visits = zip(frame["subject_id"].tolist(), frame["visit"].tolist(), strict=True)
    frame = frame.astype({"age_years": float, "mm_per_unit": float}).assign(
        split="",
        scale_basis=frame["scale_basis"].fillna(""),
        moving=~are_at_rest(frame["expression"]),
        rank=[places.get(key, SOLE).rank for key in visits],
    )
    return frame.sort_values(["centre", "subject", "moving", "rank", "created_at", "id"]), places


def _visit_places(scans: pd.DataFrame) -> dict[Key, Place]:
    """A sole visit is absent. An unknown age must be None."""
    fields = {"visit": "label", "visit__date": "date", "visit__created_at": "created_at"}
    visits = scans[["subject_id", "visit_id", "age_years", *fields]].drop_duplicates("visit_id").rename(columns=fields)
    followed = visits[visits.duplicated("subject_id", keep=False)]
    return places_of(zip(followed["subject_id"].tolist(), followed.itertuples(), strict=True))


def _newest_versions(rows: pd.DataFrame) -> pd.DataFrame:
    """A redo copies a placement into the next protocol version. Keep the newest copy, with the day of the first."""
    moments = pd.to_datetime(rows["placed_on"].combine_first(rows["created_at"]), format="ISO8601", utc=True)
    rows["day"] = (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    if rows["protocol"].nunique() <= 1:
        return rows
    same = ["scan", "source", "repeat", "frame"]
    rows["day"] = rows.groupby(same)["day"].transform("min")
    return rows.sort_values("protocol").drop_duplicates(same, keep="last")


def _with_failures(rows: pd.DataFrame, sources: pd.DataFrame, chosen: dict[str, Any], track: str) -> pd.DataFrame:
    """Add a placement without points wherever a model gave up on a scan that others have placed."""
    mended = Verdict.objects.filter(scan=OuterRef("scan"), model_version=OuterRef("model_version"), doubt__isnull=False)
    verdicts = Verdict.objects.filter(Q(is_final=True) | ~Exists(mended), **chosen, doubt=None)
    # A built-in model has no protocol version, and serves the usual track.
    verdicts = verdicts.alias(track=Coalesce("model_version__protocol_version__track", Value(""))).filter(track=track)
    failed = frame_of(verdicts, ids=("scan", "model_version"))
    failed = failed[failed["scan"].isin(rows["scan"])].merge(sources[["id", "model_version"]], on="model_version")
    failures = pd.DataFrame({"scan": failed["scan"], "source": failed["id"], "repeat": 1, "frame": 0, "protocol": -1})
    return pd.concat([rows, failures], ignore_index=True) if len(failures) else rows


def _covariates(
    scans: pd.DataFrame, study: Study, centres: Sequence[Centre], subjects: Sequence[UUID] | None
) -> pd.DataFrame:
    columns = {}
    for covariate in study.covariates.all():
        holders = scans["visit__covariates" if covariate.per_visit else "visit__subject__covariates"]
        values = [shown_value(covariate.name, holder.get(covariate.name)) for holder in holders]
        columns[covariate.name] = typed(values, is_number=covariate.type == CovariateType.NUMBER)
    standing = current_ratings().filter(~is_of_rejects(), visit__subject__centre__in=centres)
    firsts = standing.exclude(assignment__turn=Turn.REPEAT)
    firsts = firsts if subjects is None else firsts.filter(visit__subject__in=subjects)
    grades = frame_of(firsts.order_by(*IN_ORDER), ids=("visit", "scan", "source"), values=("scale_name", "value"))
    grades = grades.drop_duplicates(["visit", "scan", "source", "scale_name"])  # a later session's is a repeat too
    for name, graded in grades.astype({"value": float}).groupby("scale_name"):
        of_visit = scans["visit_id"].map(graded[graded["scan"].isna()].groupby("visit")["value"].mean())
        # A study may have brought its own grades under the same name.
        own = f"{name!s}_rated" if name in columns else str(name)
        columns[own] = scans["id"].map(graded.groupby("scan")["value"].mean()).fillna(of_visit).astype(float)
    return pd.DataFrame(columns, index=scans.index)


def _transfer_flag(scans: pd.DataFrame, rows: pd.DataFrame) -> dict[str, pd.Series]:
    """As a covariate, it can narrow a cohort, and is frozen and exported with it."""
    outdated = rows["id"].isin(frame_of(outdated_transfers(), ids=("annotation",))["annotation"])
    return {"transfer_outdated": scans["id"].isin(rows["scan"][outdated]).astype(float)}
