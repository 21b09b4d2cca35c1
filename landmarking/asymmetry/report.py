"""A face's asymmetry, and its change between scans, as words and tables. Page, API and command all show these."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.errors import BadParameter
from analytics.results import Column, Filled, Result, Section, Table, count, number, percent, reasons, table, text
from landmarking import landmark
from landmarking.asymmetry.change import Change
from landmarking.asymmetry.face import DEFAULT_METHOD, DEFAULT_PLANE, METHODS, FaceAsymmetry
from landmarking.asymmetry.mapping import area_mean, vertex_areas
from landmarking.asymmetry.regions import DEFAULT_STABLE, STABLE_REGIONS, WHOLE_FACE, joined_regions, sided_regions
from landmarking.mask import load_mask
from landmarking.mesh import Mesh

LONG_HEADER = ("table", "method", "place", "measure", "value")
NO_SCALE = "The scan has no scale, so millimetres are withheld. Rates, ratios and angles need none."
SLIDING = "Where the skin has no features the mask can slide along it, so the part across the skin is the surer figure."


def asymmetry(
    scan: str | PathLike[str] | Mesh,
    *,
    method: str = DEFAULT_METHOD,
    stable: str = DEFAULT_STABLE,
    mm_per_unit: float | None = None,
) -> Result:
    """Landmark a 3D scan, and measure its asymmetry by every method. Where the model doubts it, `cautions` says why.

    The options are those of `facedb asymmetry`. Raises `UnreadableFile`, `NoFace`, `NotEstimable` or `BadParameter`.
    """
    if mm_per_unit is not None and not 0 < mm_per_unit < np.inf:
        raise BadParameter("mm_per_unit must be a positive number.")
    found = landmark(scan)
    face = FaceAsymmetry(found.dense, found.dense_seen, mm_per_unit or found.mm_per_unit, method=method, stable=stable)
    result = asymmetry_result(face)
    return replace(result, cautions=[*found.reasons, *result.cautions])


def asymmetry_result(face: FaceAsymmetry) -> Result:
    sections = [_template(face), _alignments(face), _landmarks(face), _edma(face)]
    parameters = {"method": face.method, "stable": face.stable}
    return Result("asymmetry", "Asymmetry", parameters, sections, cautions=[NO_SCALE] * (not face.has_scale))


def change_result(change: Change) -> Result:
    sided, joined = sided_regions(), joined_regions()
    lengths = np.linalg.norm(change.vectors, axis=1)
    volumes_ml = [
        np.nansum(change.volumes_mm3[part]) / 1000 if _seen(lengths, part) else np.nan for part in sided.values()
    ]
    regions = table(
        "change",
        "Change by region",
        _places(list(sided)),
        number("rms_mm", "RMS (mm)", _rms(lengths, sided)),
        number("rms_across_mm", "RMS across the skin (mm)", _rms(change.outward, sided)),
        number("outward_mm", "Outward (mm)", _means(change.outward, sided)),
        *(
            number(f"{axis}_mm", f"{label} (mm)", _means(values, sided))
            for axis, label, values in zip("xyz", ("To the left", "Up", "Forward"), change.vectors.T, strict=True)
        ),
        number("volume_ml", "Volume (ml)", volumes_ml),
        percent("share_seen", "Seen in both", [_seen(lengths, part) for part in sided.values()]),
        note="Means over the skin of the later scan less the earlier. Outward and volume are positive where the face "
        f"has filled out. {SLIDING}",
    )
    # A part that only one scan shows would pass for a change.
    shared = np.isfinite(change.before.distance + change.after.distance)
    before, after = (
        np.array([each.rms(part & shared) for part in joined.values()]) for each in (change.before, change.after)
    )
    asymmetry = table(
        "asymmetry_change",
        "Asymmetry by template mapping",
        _places(list(joined)),
        number("before_mm", "Earlier RMS (mm)", before),
        number("after_mm", "Later RMS (mm)", after),
        number("difference_mm", "Difference (mm)", after - before),
        note="Over the skin that both scans show on both sides.",
    )
    most = _greatest(regions, "rms_across_mm")
    moved = (
        f"The surface moved in or out by {regions.rows[0]['rms_across_mm']:.2f} mm (RMS), most at the "
        f"{most['label'].lower()} ({most['rms_across_mm']:.2f} mm). "
        f"Asymmetry went from {before[0]:.2f} to {after[0]:.2f} mm."
    )
    used = (
        f"The scans were aligned, without scaling, on the {_stable_words(change.stable)}, where the two surfaces are "
        f"{change.residual_mm:.2f} mm apart (median)."
    )
    section = Section(moved, [regions, asymmetry], used=used, key="change", title="Change")
    return Result("change", "Change", {"stable": change.stable}, [section])


def long_rows(result: Result) -> Iterator[list[Any]]:
    """Every number of a result, one to a row, under `LONG_HEADER`."""
    for key, each in result.tables.items():
        measures = [column.keys[0] for column in each.columns if column.style in ("number", "percent")]
        for row in each.rows:
            for measure in measures:
                value = row[measure] and float(f"{row[measure]:.9g}")
                yield [key, row.get("method"), row.get("place", WHOLE_FACE), measure, value]


def _template(face: FaceAsymmetry) -> Section:
    mapping, parts, on_left = face.mapping, joined_regions(), load_mask().vertices[:, 0] > 0
    regions = table(
        "template",
        "By region and axis",
        _places(list(parts)),
        _mm(face, "rms_mm", "RMS", _rms(mapping.distance, parts)),
        *(
            _mm(face, f"rms_{axis}_mm", label, _rms(values, parts))
            for axis, label, values in zip(
                "xyz", ("Sideways, x", "Vertical, y", "Depth, z"), mapping.vectors.T, strict=True
            )
        ),
        _mm(face, "rms_across_mm", "Across the skin", _rms(mapping.outward, parts)),
        _mm(face, "shift_left_mm", "Shift to the left", _means(mapping.vectors[:, 0] / 2, parts)),
        _mm(face, "left_fuller_mm", "Left fuller by", _means(np.where(on_left, mapping.outward, np.nan), parts)),
        percent("share_seen", "Seen on both sides", [_seen(mapping.distance, part) for part in parts.values()]),
        note="Each point of the mask against the mirror image of its twin. A part that lies 1 mm off the plane is 2 mm "
        f"from its mirror image. Left is the subject's, and a negative value means right. {SLIDING}",
    )
    answer = "Millimetres are withheld."
    if face.has_scale:
        most = _greatest(regions, "rms_mm")
        answer = (
            f"The face differs from its mirror image by {regions.rows[0]['rms_mm']:.2f} mm (RMS), most at the "
            f"{most['label'].lower()} ({most['rms_mm']:.2f} mm)."
        )
    return Section(answer, [regions], key="template", title="Template mapping")


def _alignments(face: FaceAsymmetry) -> Section:
    found, parts = list(face.alignments.values()), sided_regions()
    chin = face.landmarks[face.names.index("pg")]
    angles = [each.plane.degrees_from(DEFAULT_PLANE) for each in found]

    def distances(where: dict[str, BoolArray]) -> list[Filled]:
        signed = [each.distances for each in found]
        return [
            _mm(face, "rms_mm", "RMS", np.ravel([_rms(each, where) for each in signed])),
            _mm(face, "mad_mm", "MAD", np.ravel([_means(np.abs(each), where) for each in signed])),
            _mm(face, "msd_mm", "MSD", np.ravel([_means(each, where) for each in signed])),
        ]

    methods = table(
        "alignment",
        "The face against its mirror image in each method's plane",
        _methods(list(METHODS)),
        *distances({WHOLE_FACE: parts[WHOLE_FACE]}),
        _mm(face, "pogonion_left_mm", "Pogonion to the left", [each.plane.distance(chin) for each in found]),
        number("tilt_degrees", "Tilt from the default (°)", angles),
        reasons(each.not_estimable for each in found),
        note="Distances are to the closest point of the mirror image, so they are smaller than template mapping's. "
        f"The regional methods rest on the {_stable_words(face.stable)}. Over a whole face MSD cancels to about 0.",
    )
    regions = {name: part for name, part in parts.items() if name != WHOLE_FACE}
    by_region = table(
        "alignment_by_region",
        "By region",
        _methods([method for method in METHODS for _ in regions]),
        _places(list(regions) * len(METHODS)),
        *distances(regions),
        note="MSD is positive where the region lies outside the mirror image.",
        detail=True,
    )
    chosen = methods.rows[list(METHODS).index(face.method)]
    answer = chosen["not_estimable"] or "Millimetres are withheld."
    if chosen["rms_mm"] is not None:
        answer = f"The closest point of the mirror image is {chosen['rms_mm']:.2f} mm away (RMS)."
    if (left_mm := chosen["pogonion_left_mm"]) is not None:
        answer += (
            f" The chin lies {abs(left_mm):.1f} mm to the subject's {'left' if left_mm > 0 else 'right'} of the plane."
        )
    return Section(answer, [methods, by_region], key="alignment", title="Original-mirror alignment")


def _landmarks(face: FaceAsymmetry) -> Section:
    found, frame = face.from_planes, face.frame_in_scan
    places = [_bare(face, index) for index in [*(left for left, _ in face.pairs), *face.midline]]
    labels = ("To the left, dx", "Left higher, dy", "Left forward, dz")
    indices = table(
        "landmarks",
        "Asymmetry index and rate",
        _with_method(face, text("place", "Landmark", places)),
        _mm(face, "index_mm", "Index", found.index),
        *(
            _mm(face, f"d{axis}_mm", label, each)
            for axis, label, each in zip("xyz", labels, found.differences.T, strict=True)
        ),
        percent("rate", "Rate", found.rate),
        note="For a pair, the left landmark's distance from each reference plane less the right's. For a midline "
        "landmark, its distance from the sagittal plane. The landmarks are the model's.",
    )
    planes = table(
        "planes",
        "Reference planes",
        _with_method(face, text("place", "Plane", ["sagittal", "horizontal", "coronal"])),
        *(number(f"normal_{axis}", f"Normal {axis}", each, 5) for axis, each in zip("xyz", frame.axes.T, strict=True)),
        *(
            number(f"point_{axis}", f"Point {axis}", [each] * 3, 4)
            for axis, each in zip("xyz", frame.origin, strict=True)
        ),
        note="In the scan's own frame and unit. The normals point to the subject's left, up and forward.",
        detail=True,
    )
    reason, answer = face.alignments[face.method].not_estimable, ""
    if np.isfinite(found.rate).any():
        answer = f"The greatest asymmetry rate is {np.nanmax(found.rate):.1%}, at {places[np.nanargmax(found.rate)]}."
    if face.has_scale and np.isfinite(found.index).any():
        answer += f" The greatest index is {np.nanmax(found.index):.2f} mm, at {places[np.nanargmax(found.index)]}."
    used = f"The sagittal plane is that of the method: {METHODS[face.method]}."
    return Section(
        answer.strip(), [indices, planes], used=used, not_estimable=reason, key="landmarks", title="Landmarks"
    )


def _edma(face: FaceAsymmetry) -> Section:
    form = face.form
    summary = table(
        "edma",
        "Ratios outside 0.95 to 1.05",
        count("n_lines", "Lines", [len(form.lines)]),
        count("n_outside", "Outside", [form.is_outside.sum()]),
        percent("share_outside", "Share", [form.share_outside]),
    )
    matrix = table(
        "form_difference",
        "Form difference matrix",
        text("place", "Line", [f"{_bare(face, start)}-{_bare(face, end)}" for start, end in form.lines]),
        _mm(face, "left_mm", "Left", form.left),
        _mm(face, "right_mm", "Right", form.right),
        number("ratio", "Left / right", form.ratios, 3),
        detail=True,
    )
    answer = f"{form.is_outside.sum()} of {len(form.lines)} lines have a left/right ratio outside 0.95 to 1.05."
    return Section(answer, [summary, matrix], key="edma", title="Euclidean distance matrix analysis")


def _mm(face: FaceAsymmetry, key: str, label: str, values: Any) -> Filled:
    return number(key, f"{label} (mm)", np.asarray(values) * (1 if face.has_scale else np.nan))


def _means(values: FloatArray, parts: dict[str, BoolArray]) -> FloatArray:
    return np.array([area_mean(values, part) for part in parts.values()])


def _rms(values: FloatArray, parts: dict[str, BoolArray]) -> FloatArray:
    return np.sqrt(_means(values**2, parts))


def _seen(values: FloatArray, part: BoolArray) -> float:
    return float(np.average(np.isfinite(values[part]), weights=vertex_areas()[part]))


def _greatest(regions: Table, key: str) -> dict[str, Any]:
    return max(regions.rows[1:], key=lambda row: row[key] or 0)


def _places(names: list[str]) -> Filled:
    sides = {"_l": "left ", "_r": "right "}
    words = [sides[name[-2:]] + name[:-2] if name[-2:] in sides else name.replace("_", " ") for name in names]
    return Column("Region", ["label", "place"]), [[each.capitalize() for each in words], names]


def _methods(methods: list[str]) -> Filled:
    return Column("Method", ["method_label", "method"]), [[METHODS[method] for method in methods], methods]


def _with_method(face: FaceAsymmetry, filled: Filled) -> Filled:
    """The method goes into each row, for downloads, without being shown."""
    column, (values,) = filled
    places = list(values)
    return Column(column.label, [*column.keys, "method"]), [places, [face.method] * len(places)]


def _bare(face: FaceAsymmetry, index: int) -> str:
    return face.names[index].removesuffix("_l")


def _stable_words(stable: str) -> str:
    return STABLE_REGIONS[stable][0].lower()
