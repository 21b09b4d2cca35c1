"""What differs between two datasets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from analytics.cohort import in_words, plural
from analytics.lazy import pd
from facedb import access
from facedb.access.datasets import closed_scans, visible_datasets, withheld_names
from facedb.errors import Refused
from facedb.exports.allow_list import undated_visits
from facedb.exports.flow_diagram import steps_of
from facedb.models import Dataset, ScanKind, User
from facedb.queries.cohort_flow import in_words_of
from facedb.queries.datasets import frozen_records
from facedb.queries.records import Records, frame_of, positions


class Change(NamedTuple):
    change: str
    centre: str = ""
    subject: str = ""
    visit: str = ""
    what: str = ""
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Comparison:
    """notes: what is not listed, and why."""

    changes: list[Change]
    notes: list[str]

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(each.change for each in self.changes))


def compare(user: User, earlier: Dataset, later: Dataset) -> Comparison:
    """A closed dataset can be compared too: the scans that close it are counted, and not listed."""
    notes, sides = [], []
    for dataset in (earlier, later):
        access.require(visible_datasets(user), dataset)
    if (earlier.study_id, earlier.scan_kind) != (later.study_id, later.scan_kind):
        raise Refused("Only datasets of one study and one kind of scan can be compared.")
    closed = {key for each in (earlier, later) for key in frame_of(closed_scans(user, each), ids=("scan",))["scan"]}
    for dataset in (earlier, later):
        records = frozen_records(dataset, ("points",))
        records = records.keep(~records.scans["id"].isin(closed).to_numpy()[records.scan])
        sides.append(replace(records, scans=records.scans.assign(visit=undated_visits(records))))
        if n_hidden := dataset.n_scans - len(records.scans):
            notes.append(
                f"Not listed: {plural(n_hidden, 'scan')} of {dataset.name}, whose subjects withdrew or were erased, or "
                "which you annotate blind."
            )
    before, after = sides
    withheld = withheld_names(later.study)
    is_mesh = later.scan_kind == ScanKind.MESH
    return Comparison(
        [
            *_definitions(earlier, later),
            *_only_in(before, after, "removed"),
            *_only_in(after, before, "added"),
            *_details(before, after, withheld),
            *_placements(before, after, is_mesh),
        ],
        notes,
    )


def _definitions(earlier: Dataset, later: Dataset) -> Iterator[Change]:
    def facts(dataset: Dataset) -> dict[str, Any]:
        own = dataset.provenance
        return {
            "software": own["software"],
            "protocol": own["protocol"],
            "models": in_words([model["name"] for model in own["models"]]),
            "centres": in_words([centre.name for centre in dataset.centres.all()], most=30),
            "exclusions": "; ".join(step.reason for step in steps_of(dataset)[4:]),
            "mean of annotators": "yes" if dataset.query["mean"] else "no",
            "shares of the splits": " ".join(f"{share:g}" for share in dataset.splitting["shares"]),
            "stratified by": ", ".join(dataset.splitting["stratify"]),
            "seed": dataset.splitting["seed"],
        }

    for (name, before), after in zip(facts(earlier).items(), facts(later).values(), strict=True):
        if before != after:
            yield Change("definition changed", what=name, before=str(before), after=str(after))


def _who(records: Records) -> list[tuple[str, str, str]]:
    return list(records.scans[["centre", "subject", "visit"]].itertuples(index=False, name=None))


def _only_in(records: Records, other: Records, verb: str) -> Iterator[Change]:
    scans = records.scans
    has_subject, has_scan = (scans[key].isin(other.scans[key]).to_numpy() for key in ("subject_id", "id"))
    is_first = ~scans["subject_id"].duplicated().to_numpy()
    for index, (centre, subject, visit) in enumerate(_who(records)):
        if not has_subject[index] and is_first[index]:
            yield Change(f"subject {verb}", centre, subject)
        elif has_subject[index] and not has_scan[index]:
            yield Change(f"scan {verb}", centre, subject, visit, scans["expression"].iat[index])


def _details(before: Records, after: Records, withheld: frozenset[str]) -> Iterator[Change]:
    was = positions(after.scans["id"], before.scans["id"])
    both, who = np.flatnonzero(was >= 0), _who(after)
    old, new = (pd.concat([each.variables, each.scans[["mm_per_unit", "split"]]], axis=1) for each in (before, after))
    for name in dict.fromkeys([*old, *new]):
        texts = [
            np.array(
                [_text(value) for value in frame[name].to_numpy()[rows].tolist()] if name in frame else [""] * len(rows)
            )
            for frame, rows in ((old, was[both]), (new, both))
        ]
        kind = {"split": "split changed", "mm_per_unit": "scale changed"}.get(str(name), "detail changed")
        for index in np.flatnonzero(texts[0] != texts[1]).tolist():
            values = ("(withheld)",) * 2 if name in withheld else (str(texts[0][index]), str(texts[1][index]))
            yield Change(kind, *who[int(both[index])], in_words_of(str(name)), values[0], values[1])


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value != value else repr(value).removesuffix(".0")


def _placements(before: Records, after: Records, is_mesh: bool) -> Iterator[Change]:
    """Of the scans that both have."""

    def listed(records: Records, other: Records) -> pd.DataFrame:
        rows = records.placements[["id", "state", "repeat", "frame", "scan"]].reset_index(names="row")
        rows["id"] = rows["id"].fillna("")
        rows["scan_id"] = records.scans["id"].to_numpy()[records.scan]
        rows["rater_id"], rows["rater"] = records.sources[["id", "name"]].to_numpy()[records.source].T
        return rows[rows["scan_id"].isin(other.scans["id"])]

    keys = ["scan_id", "rater_id", "repeat", "frame"]
    joined = listed(before, after).merge(listed(after, before), "outer", keys, suffixes=("_was", ""), indicator="side")
    joined = joined[(joined["id_was"] != joined["id"]) | (joined["state_was"] != joined["state"])]
    joined = joined.sort_values(["row", "row_was"])
    redone = joined[(joined["side"] == "both") & (joined["id_was"] != joined["id"])]
    # Both on the later protocol, where a redefined landmark has no earlier place.
    old = replace(before, version=after.version).points(redone["row_was"].to_numpy(dtype=int))
    new = after.points(redone["row"].to_numpy(dtype=int))
    scales = after.scans["mm_per_unit"].to_numpy()[redone["scan"].to_numpy(dtype=int)] if is_mesh else np.ones(len(new))
    moves = dict(zip(redone.index, zip(old, new, scales, strict=True), strict=True))
    names, who_was, who = np.array(after.protocol.names), _who(before), _who(after)
    for index, row in zip(joined.index, joined.to_dict("records"), strict=True):
        if row["side"] == "left_only":
            yield Change(
                "placement removed", *who_was[int(row["scan_was"])], f"{row['rater_was']}, repeat {row['repeat']}"
            )
            continue
        where = (*who[int(row["scan"])], f"{row['rater']}, repeat {row['repeat']}")
        if row["side"] == "right_only":
            yield Change("placement added", *where)
        elif index in moves:
            start, end, scale = moves[index]
            yield Change(
                "placement corrected", *where, after=_moved(names, start, end, scale, "mm" if is_mesh else "px")
            )
        else:
            yield Change("placement's state changed", *where, row["state_was"], row["state"])


def _moved(names: np.ndarray, old: np.ndarray, new: np.ndarray, scale: float, unit: str) -> str:
    distances = np.nan_to_num(np.linalg.norm(new - old, axis=1) * scale)
    had, has = np.isfinite(old[:, 0]), np.isfinite(new[:, 0])
    lists = {f"moved by up to {distances.max():.3g} {unit}": distances > 0, "placed": has & ~had, "lost": had & ~has}
    found = [f"{in_words(names[mask].tolist(), most=5)} {verb}" for verb, mask in lists.items() if mask.any()]
    return "; ".join(found) or "no point moved"
