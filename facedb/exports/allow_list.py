"""The fields that may leave the study. Exports are built from COLUMNS alone; a test fails on an unclassified field."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from analytics import groups
from analytics.lazy import pd
from facedb.queries.records import LACKS_FIRST, Records


@dataclass(frozen=True)
class Column:
    name: str
    type: Literal["string", "integer", "number"]
    description: str


# Who and what each placement is, by the field that it comes from.
COLUMNS = {
    "Centre.name": Column("centre", "string", "The centre"),
    "Subject.pseudonym": Column("subject", "string", "The subject's pseudonym, unique within the centre"),
    "Visit.label": Column("visit", "string", "The visit's label"),
    "Scan.id": Column("scan", "string", "The scan's id in FaceDB"),
    "Scan.expression": Column("expression", "string", "The facial expression"),
    "Scan.device": Column("device", "string", "The scanner or camera"),
    "Scan.quality": Column("quality", "string", "The scan's quality state"),
    "Scale.basis": Column("scale_basis", "string", "Whether the scale was declared, inferred, measured or assumed"),
    "Visit.age_years": Column("age_years", "number", "Age at the visit, in years"),
    "Subject.sex": Column("sex", "string", "female, male or other"),
    "Subject.ancestry": Column("ancestry", "string", "Ancestry"),
    "Subject.diagnosis": Column("diagnosis", "string", "Diagnosis"),
    "Subject.affected_side": Column("affected_side", "string", "The subject's left, right, both or none"),
    "Subject.family": Column("family", "string", "The family's pseudonym"),
    "Subject.zygosity": Column("zygosity", "string", "Of a twin: mz or dz"),
    "DatasetScan.split": Column("split", "string", "train, validation or test; relatives share one"),
    "DatasetScan.details": Column(LACKS_FIRST, "integer", "1 where the subject's first visit has no usable scan here"),
    "ProtocolVersion.name": Column("protocol", "string", "The protocol whose landmarks these are"),
    "ProtocolVersion.version": Column("protocol_version", "integer", "The protocol's version"),
    "Source.name": Column("rater", "string", "Who or what placed the points"),
    "Source.kind": Column("rater_kind", "string", "person, model, tool, consensus or transfer"),
    "Annotation.repeat": Column("repeat", "integer", "1 for the rater's first placement on the scan, and so on"),
    "Annotation.frame": Column("frame", "integer", "The frame of the video"),
    "Annotation.assisted_by": Column("assisted", "integer", "1 where the rater started from a model's points"),
    "SeenSubject.subject": Column("seen_in_training", "integer", "1 where the model saw the subject or a relative"),
    "DatasetMember.state": Column("state", "string", "used, or else doubted or failed by the model"),
    "Study.is_simulated": Column("simulated", "integer", "1 where the faces and annotators are simulated"),
}
# These leave as coordinates and measurements.
MEASURED = {
    "Annotation": ("points", "statuses", "radii95", "iris_radii", "protocol_version"),
    "Scale": ("mm_per_unit",),
    "Scan": ("kind",),
    "Rating": ("scale_name", "value"),
}
# These leave name by name: see `access.datasets.withheld_covariates`.
IF_RELEASED = {"Subject": ("covariates",), "Visit": ("covariates",)}
# The files that these name show a face. They need a permission of their own and consent to sharing.
FACES = {"Scan": ("sha256", "preview_sha256", "preview_type", "is_textured"), "DenseFit": ("sha256",)}
# Dates give a date of birth when joined with an age. Free text and file names hold whatever someone typed.
WITHHELD = {
    "Visit": ("date",),
    "Scan": ("label", "quality_reason", "file_name", "n_vertices", "width_px", "height_px"),
    "Annotation": ("placed_on",),
}
# No export has a use for these, of any model, nor for the links between rows.
BOOKKEEPING = ("id", "created_at", "created_by")

# Names that a study's covariates may not take.
RESERVED = frozenset(
    {column.name for column in COLUMNS.values()}
    | {"landmark", "x_mm", "y_mm", "z_mm", "radius95_mm", "x_px", "y_px", "radius_px", "mm_per_px", "status"}
    | {"specimen", "estimate", "has_estimates", "coordinate_frame", "x", "y", "z", "file", "date", "age", "id"}
    | {"symmetry"}  # the rating that the learned score is trained on
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"\d{1,4}[-/._ ]\d{1,2}[-/._ ]\d{2,4}|\d{4}[-/._ ]\d{1,2}[-/._ ]\d|\d{8}"
    rf"|\d{{1,4}}\W*{_MONTH}\W*\d{{2,4}}|{_MONTH}\W*\d{{1,2}}\W+\d{{2,4}}",
    re.IGNORECASE,
)


def undated_visits(records: Records) -> pd.Series:
    """Return each scan's visit label. Should one hold a date after all, it is numbered within its subject."""
    labels = records.scans["visit"].astype(object)
    is_dated = labels.isin([label for label in labels.unique() if DATE.search(label)]).to_numpy()
    if not is_dated.any():
        return labels
    subject = records.subject_of_scan[is_dated]
    visit, distinct = pd.factorize(pd.MultiIndex.from_arrays([subject, labels[is_dated]]))
    number = groups.positions(distinct.get_level_values(0).to_numpy())[visit] + 1
    labels = labels.copy()
    labels[is_dated] = [f"dated-{each}" for each in number]
    return labels
