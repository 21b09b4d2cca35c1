"""How each side of a face moves through a clip, and the peaks and blinks in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.procrustes import mean_shape
from analytics.lazy import ndimage, signal
from analytics.palsy import face
from analytics.palsy.face import IRISES, MOST_TURN_DEGREES, MOST_TURN_FROM_REST_DEGREES
from analytics.palsy.measures import (
    ASSUMED_IRIS_MM,
    COLUMN,
    HUMAN_PUPILS_MM,
    WRONG_IRIS,
    WRONG_SCALE,
    is_human_iris,
    measure,
)
from analytics.palsy.scores import LEAST_FISSURE_MM
from analytics.palsy.smoothing import keeping_edges, local_quadratic

REST_S = 0.3
SMOOTHING_S = 0.05
LID_JITTER_PERCENT = 4.0
LEAST_PEAK_MM = 2.5
LEAST_BLINK_PERCENT = 50.0
LONGEST_BLINK_S = 0.5
LEAST_PEAK_PX = 3
# A dip this short that corrections alone have made is the model's error around it, and no return to rest.
LONGEST_BRIDGE_S = 0.25
# Closing an eye draws its corners down, and the frame with them, which would pass for a rise of the brow.
MOST_CLOSURE_FOR_BROW_PERCENT = 25
# Below this distance between the irises, a pixel is more than a millimetre.
LEAST_PUPILS_PX = 60
# No pucker or palsy brings a commissure this near the midline, as a share of its excursion at rest. A hand does.
LEAST_EXCURSION_SHARE = 0.25
# A step between two frames that is this long and this fast is more likely the points' than the face's.
JUMP_MM, JUMP_MM_PER_S = 6.0, 250.0


@dataclass(frozen=True)
class Series:
    key: str
    label: str
    unit: str


SERIES = (
    Series("excursion", "Commissure excursion", "mm"),
    Series("speed", "Commissure speed", "mm/s"),
    Series("brow", "Brow elevation", "mm"),
    Series("closure", "Eye closure", "%"),
)
# Each kind of peak: its series, and which way that goes.
PEAKS = {"smile": ("excursion", 1), "pucker": ("excursion", -1), "brow raise": ("brow", 1), "blink": ("closure", 1)}


@dataclass(frozen=True)
class Event:
    """sides: at its peak, or for eyes each one's own. duration_s: at half height. speeds: the top ones.

    span: its frames, with one more at each end. doubt: why its numbers may be wrong.
    """

    kind: str
    series: str
    frame: int
    duration_s: float
    sides: tuple[float, float]
    unit: str
    speeds: tuple[float, float]
    span: slice
    doubt: str = ""


@dataclass(frozen=True, eq=False)
class Motion:
    """series: by the keys of SERIES, (n_frames, 2) from rest. NaN in the frames that show no face."""

    times: FloatArray
    series: dict[str, FloatArray]
    events: list[Event]
    rest_frames: IntArray
    is_doubted: BoolArray
    iris_mm: float | None  # where it was measured
    is_ruled: bool  # a frame's own scale was measured
    warnings: list[str]

    @property
    def summary(self) -> str:
        counts = Counter(event.kind for event in self.events)
        return in_words([plural(n, kind) for kind, n in counts.items()]) or "no smile, brow raise or blink"

    @property
    def scale_basis(self) -> str:
        return "measured" if self.iris_mm or self.is_ruled else "assumed"

    @property
    def scale_in_words(self) -> str:
        if self.is_ruled:
            return "measured on a frame"
        return f"{self.scale_basis}: an iris of {self.iris_mm or ASSUMED_IRIS_MM:g} mm"


def motion(
    times: FloatArray,
    faces: FloatArray,
    iris_radii: FloatArray,
    *,
    rest_frame: int = 0,
    iris_mm: float | None = None,
    exact: Sequence[int] = (),
    ruled: FloatArray | float = np.nan,
    doubts: FloatArray | float = 0.0,
    keep_doubted: bool = False,
) -> Motion:
    """times: (n_frames,) in seconds, rising. faces: (n_frames, 70, 2) and iris_radii: (n_frames, 2), in pixels.

    Rest is the first moment from `rest_frame` on that shows an iris. The `exact` frames, which a person has placed,
    are not smoothed, and theirs is the iris at rest.
    ruled: (n_frames,), the millimetres of a pixel in the frames where that was measured.
    doubts: (n_frames,), the model's. From 1 on a frame is not measured, unless it is exact or such frames are kept.
    """
    is_exact = np.isin(np.arange(len(times)), exact)
    is_lost = np.asarray(np.isnan(faces[:, :68]).all(axis=(1, 2)))
    is_doubted = ~is_exact & (np.asarray(doubts) >= 1)
    verdict = "They are measured all the same" if keep_doubted else "They count once they are accepted or corrected"
    warnings = [
        *_in_frames(is_lost, "No face was found in {}."),
        *_in_frames(is_doubted, f"The model doubts its points in {{}}. {verdict}."),
    ]
    if not keep_doubted:
        faces = np.where(is_doubted[:, None, None], np.nan, faces)
    if iris_mm and not is_human_iris(iris_mm):
        warnings.append(WRONG_IRIS.format(iris_mm))
        iris_mm = None
    seen, radii = face.without_hidden_irises(faces, iris_radii)
    usable = np.flatnonzero(np.isfinite(radii).any(axis=1) & np.isfinite(faces[:, 27:68]).all(axis=(1, 2)))
    if not len(usable := usable[usable >= rest_frame]):
        raise NotEstimable(" ".join(["No frame to take as rest shows the nose, the mouth and an open eye.", *warnings]))
    rest_frames = usable[times[usable] <= times[usable[0]] + REST_S]
    first = face.onto(seen[rest_frames], seen[rest_frames[0]])
    resting = np.ma.masked_invalid(face.with_both_irises(first.apply(seen[rest_frames])))
    rest = np.ma.median(resting, axis=0).filled(np.nan)
    sizes = mean_shape(radii[rest_frames], axis=1) * first.scale
    radius = np.median(sizes[is_exact[rest_frames]] if is_exact[rest_frames].any() else sizes)

    # The head is held still and the irises with it, so that neither a nod nor a glance counts as movement.
    laid = face.onto(faces, rest)
    steady = laid.apply(faces)
    steady[:, IRISES] = rest[IRISES]
    by_ruler = float(mean_shape(ruled / np.where(laid.scale > 0, laid.scale, np.nan)))
    mm_per_pixel = by_ruler if by_ruler > 0 else (iris_mm or ASSUMED_IRIS_MM) / (2 * radius)
    at_rest = measure(rest, mm_per_pixel)
    change = measure(steady, mm_per_pixel) - at_rest

    # The mouth and the brows stand out from the eyes, so a turn of the head would pass for a one-sided movement.
    turns = local_quadratic(times, face.turn_degrees(faces)[:, None], 2 * SMOOTHING_S)[0][:, 0]
    is_straight = np.abs(turns - face.turn_degrees(rest)) <= MOST_TURN_FROM_REST_DEGREES
    is_turned = ~is_straight & np.isfinite(faces).any(axis=(1, 2))
    excursion, resting_mm = change[:, COLUMN["commissure_excursion"]], at_rest[COLUMN["commissure_excursion"]]
    is_covered = ~is_exact & (resting_mm + excursion < LEAST_EXCURSION_SHARE * resting_mm).any(axis=1)
    fissure = at_rest[COLUMN["fissure_height"]]
    raw = {
        "excursion": np.where((is_turned | is_covered)[:, None], np.nan, excursion),
        "brow": np.where(is_turned[:, None], np.nan, change[:, COLUMN["brow_height"]]),
        "closure": -100 * change[:, COLUMN["fissure_height"]] / np.where(fissure >= LEAST_FISSURE_MM, fissure, np.nan),
    }
    raw["brow"][ndimage.binary_dilation(np.fmax(*raw["closure"].T) > MOST_CLOSURE_FOR_BROW_PERCENT)] = np.nan
    smoothed = {key: _smoothed(key, times, values, is_exact) for key, values in raw.items()}
    series = {key: values for key, (values, _) in smoothed.items()} | {"speed": smoothed["excursion"][1]}

    least_mm, events = max(LEAST_PEAK_MM, LEAST_PEAK_PX * mm_per_pixel), []
    for kind, (key, sign) in PEAKS.items():
        outline, rates = _smoothed(key, times, _bridged(times, sign * raw[key], is_exact), is_exact)
        for each in _peaks(kind, times, sign * series[key], outline, rates, is_exact, least_mm):
            events.append(replace(each, doubt=_doubt(each, times, raw[key], (is_doubted & keep_doubted) | is_covered)))
    events.sort(key=lambda event: event.frame)
    warnings += _warnings(rest, mm_per_pixel, is_turned, is_covered)
    return Motion(times, series, events, rest_frames, is_doubted | is_covered, iris_mm, by_ruler > 0, warnings)


def _smoothed(key: str, times: FloatArray, raw: FloatArray, is_exact: BoolArray) -> tuple[FloatArray, FloatArray]:
    """One series and its rates of change."""
    rates: FloatArray
    if key == "closure":
        values = keeping_edges(times, raw, SMOOTHING_S, LID_JITTER_PERCENT)
        rates = np.diff(values, axis=0, prepend=np.nan) / np.diff(times, prepend=np.nan)[:, None]
    else:
        values, rates = local_quadratic(times, raw, SMOOTHING_S)
    return np.where(is_exact[:, None], raw, values), rates


def _bridged(times: FloatArray, values: FloatArray, is_exact: BoolArray) -> FloatArray:
    """Raise each short run of exact frames to the line between its neighbours, so that it cannot split a peak."""
    values = values.copy()
    for (run,) in ndimage.find_objects(ndimage.label(is_exact)[0]):
        before, after = run.start - 1, run.stop
        if before >= 0 and after < len(times) and (span_s := times[after] - times[before]) <= LONGEST_BRIDGE_S:
            share = (times[run, None] - times[before]) / span_s
            values[run] = np.fmax(values[run], (1 - share) * values[before] + share * values[after])
    return values


def _peaks(
    kind: str,
    times: FloatArray,
    values: FloatArray,
    outline: FloatArray,
    rates: FloatArray,
    is_exact: BoolArray,
    least_mm: float,
) -> list[Event]:
    """They are found on whichever side moves more, so that a side that does not move still gets its value.

    The outline gives their times, and the values their sizes.
    """
    key = PEAKS[kind][0]
    least, unit = (LEAST_BLINK_PERCENT, "%") if key == "closure" else (least_mm, "mm")
    known = np.flatnonzero(np.isfinite(outline).any(axis=1))
    # With rest added at both ends, a clip that stops in mid smile has its peak too.
    stronger = np.pad(np.fmax(*outline[known].T).clip(0).round(6), 1)
    tops, _ = signal.find_peaks(stronger, height=least, prominence=0.8 * least)
    if not len(tops):
        return []
    clock, events = np.r_[times[0], times[known], times[-1]], []
    _, _, starts, ends = signal.peak_widths(stronger, tops, rel_height=0.5)
    # A shut eye is at 100% again and again. Such equal tops share one span, and are one event.
    is_new = np.append(True, np.diff(starts) != 0)
    onsets = signal.peak_widths(stronger, tops, rel_height=0.9)[2]
    for top, onset, start, end in zip(*(each[is_new] for each in (tops, onsets, starts, ends)), strict=True):
        if np.diff(clock[int(start) : int(np.ceil(end)) + 1]).max() > LONGEST_BLINK_S:
            continue  # it runs into frames that are not measured, so its peak is not known
        during, rising = known[int(start) : int(end)], known[int(onset) : top]
        duration_s = float(np.diff(np.interp([start, end], np.arange(len(clock)), clock))[0])
        # A frame that a person has placed near the top is the better measure of it.
        heights = np.fmax(*outline[during].T)
        placed = np.flatnonzero(is_exact[during] & (heights >= 0.9 * stronger[top]))
        frame = int(during[placed[heights[placed].argmax()]] if len(placed) else known[top - 1])
        # A weak lid may close later than the healthy one.
        sides = (np.fmax.reduce(values[during]) if key == "closure" else values[frame]).tolist()
        speeds = np.fmax.reduce(rates[rising]).tolist()
        name = "eye closure" if kind == "blink" and duration_s > LONGEST_BLINK_S else kind
        span = slice(max(int(during[0]) - 1, 0), int(during[-1]) + 2)
        events.append(Event(name, key, frame, duration_s, tuple(sides), unit, tuple(speeds), span))
    return events


def _doubt(event: Event, times: FloatArray, raw: FloatArray, is_doubted: BoolArray) -> str:
    values, steps_s = raw[event.span], np.diff(times[event.span])[:, None]
    jumps = np.abs(np.diff(values, axis=0)) > np.maximum(JUMP_MM, JUMP_MM_PER_S * steps_s)
    reasons = {
        "Its points are in doubt.": is_doubted[event.span].any(),
        "Some of its frames are not measured.": np.isnan(values).all(axis=1).any(),
        "Its points jump faster than a face moves.": event.unit == "mm" and jumps.any(),
    }
    return " ".join(reason for reason, holds in reasons.items() if holds)


def _in_frames(holds: BoolArray, words: str) -> list[str]:
    return [words.format(f"{holds.sum():,} of the {len(holds):,} frames")] if holds.any() else []


def _warnings(rest: FloatArray, mm_per_pixel: float, is_turned: BoolArray, is_covered: BoolArray) -> list[str]:
    found = []
    if abs(turn := face.turn_degrees(rest)) > MOST_TURN_DEGREES:
        found.append(f"At rest the head is turned about {abs(turn):.0f}°, which makes the sides differ.")
    found += _in_frames(
        is_turned,
        f"In {{}} the head has turned more than {MOST_TURN_FROM_REST_DEGREES:g}° from rest, or its turn cannot be "
        "told, so the mouth and the brows are not measured there.",
    )
    found += _in_frames(
        is_covered, "In {} a commissure is at the midline, as when it is covered, so the mouth is not measured there."
    )
    if (apart := np.linalg.norm(np.diff(rest[IRISES], axis=0))) < LEAST_PUPILS_PX:
        found.append(f"The pupils are only {apart:.0f} pixels apart, too few to trust millimetres or blinks.")
    if not HUMAN_PUPILS_MM[0] <= apart * mm_per_pixel <= HUMAN_PUPILS_MM[1]:
        found.append(WRONG_SCALE.format(apart * mm_per_pixel))
    return found
