"""Check imported points against their scans and against the anatomy: their unit, their axes and their sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.geometry.anatomy import matching_side, mirror, pairs_by_suffix, sketch, swapped_order
from analytics.geometry.procrustes import align, centre, centroid_size
from facedb.intake.contact import NEAR, TOUCHING, Contact, Fix, axes_fix, extent, gap_to_image
from facedb.intake.landmark_files import Found
from facedb.intake.roster import ScanRow
from facedb.intake.units import is_human, relative_sizes
from facedb.models import ProtocolVersion, Scan
from facedb.models.scans import UNITS
from landmarking.formats.tables import Problem

BATCH = 2_000
LEAST_POINTS, LEAST_TO_TURN = 6, 5
# The miss from a typical face, as a share of that face's size. Real faces stay below 0.2, and shuffled names near 1.
UNLIKE = 0.4
OFF_MM = 3  # a median gap that a coarse mesh may explain, however small a part of the face the points span
UPWARD = "count y down from the top of the image, and not up from the bottom"
FLIP_Y = np.diag([1.0, -1.0])
RAW = "turn them as the photograph is turned by its EXIF orientation, which their program ignored"
SIDEWAYS = np.sin(np.radians(60))  # more than a head is tilted


def batches(indices: IntArray) -> Iterator[IntArray]:
    return (indices[start : start + BATCH] for start in range(0, len(indices), BATCH))


class Geometry:
    """names: the protocol's landmarks, then those that it lacks. Arrays are by placement.

    fixes: what would put a placement right. hands: +1, -1 for mirrored or 0 for unclear, once it is fixed.
    doubts: why a placement that nothing fixes may not belong on its scan.
    unit: as the importer states it, for scans of coordinates only.
    """

    def __init__(
        self,
        found: Found,
        version: ProtocolVersion,
        targets: Sequence[str],
        scans: Sequence[ScanRow | None],
        raters: Sequence[str],
        unit: str,
    ) -> None:
        self.found, self.scans, self.raters, protocol = found, scans, raters, version.protocol
        self.names = [*protocol.names, *(name for name in targets if name and name not in protocol.names)]
        self._columns = [column for column, name in enumerate(targets) if name]
        places = {name: place for place, name in enumerate(self.names)}
        self._places = [places[name] for name in targets if name]
        self.pairs = [*{(places[a], places[b]) for a, b in protocol.pairs} | {*pairs_by_suffix(self.names)}]
        self.mirror_order = swapped_order(len(self.names), self.pairs)
        self.face = np.full((len(self.names), version.n_dimensions), np.nan)
        self.face[: len(protocol.names)] = protocol.template
        if version.n_dimensions == 3:
            self.face = max(self.face, sketch(self.names), key=lambda face: np.isfinite(face[self._places]).sum())

        self.indices = np.array([index for index, scan in enumerate(scans) if scan], dtype=int)
        self._divisors = np.array([self._divisor(scan, unit) for scan in scans])
        self.fixes: dict[int, Fix] = {}
        self.doubts: dict[int, str] = {}
        self.n_far = 0  # of those with a fix: they cannot be kept as they are
        self.problems: list[Problem] = []
        self._is_y_up = found.formats == ["tps"]
        self._sideways: list[int] = []
        self._check_on_scans()
        if version.n_dimensions == 2:
            self._check_upright()
        elif not (unit or found.table.unit) and found.scales is None:
            self._check_sizes()
        self.hands, self.is_unlike = np.zeros(len(scans), dtype=np.int8), np.zeros(len(scans), dtype=bool)
        self._check_anatomy(has_sides=bool(self.pairs) or version.n_dimensions == 3)

    def _divisor(self, scan: ScanRow | None, unit: str) -> float:
        """What takes coordinates from the unit that is stated for them into their scan's."""
        if not scan or not scan.mm_per_unit:
            return 1
        stated = self.found.table.unit or ("" if scan.file_name or self.found.scales is not None else unit)
        return scan.mm_per_unit / UNITS[stated] if stated in UNITS else 1

    def _given(self, indices: IntArray) -> FloatArray:
        """All of the file's points, in each scan's own unit."""
        return self.found.table.points[indices].astype(float) / self._divisors[indices, None, None]

    def named(self, values: FloatArray) -> FloatArray:
        """Take (n, the file's landmarks, ...) into the order of `names`."""
        result = np.full((len(values), len(self.names), *values.shape[2:]), np.nan)
        result[:, self._places] = values[:, self._columns]
        return result

    def points(self, indices: IntArray, *, fixed: bool, sides: str = "") -> FloatArray:
        """(n, len(names), 2 or 3), as they would be stored. sides: "swap" or "flip" those that are mirrored."""
        points = self.named(self._given(indices))
        for row, index in enumerate(indices.tolist() if fixed and self.fixes else ()):
            if fix := self.fixes.get(index):
                points[row] = points[row] @ fix.matrix + fix.shift
        return mirror(points) if sides == "flip" else self.swapped(points, indices) if sides == "swap" else points

    def swapped(self, values: FloatArray, indices: IntArray) -> FloatArray:
        mirrored = self._is_mirrored[indices]
        values[mirrored] = values[mirrored][:, self.mirror_order]
        return values

    def _check_on_scans(self) -> None:
        on_scan: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(self.scans):
            if row and row.file_name:
                on_scan[row.id].append(index)
        for scan_id, indices in on_scan.items():
            contact = Contact(Scan.objects.select_related("scale").get(pk=scan_id))
            for index, points in zip(indices, self._given(np.array(indices)), strict=True):
                gap = contact.gap(points)
                is_mesh = points.shape[1] == 3
                fix, fault = self._on_mesh(contact, points, gap) if is_mesh else self._on_image(contact, points, index)
                if fix:
                    self.fixes[index] = fix
                    self.n_far += gap > NEAR or not (is_mesh or fix.words == RAW)
                elif fault:
                    whose = contact.scan.visit.subject.pseudonym
                    message = f"Its points do not lie on the scan of {whose}. {fault}"
                    self.problems.append(Problem(int(self.found.table.rows[index]), message))
                elif gap > TOUCHING and not gap * extent(points) * (contact.mm_per_unit or np.inf) < OFF_MM:
                    self.doubts[index] = (
                        f"{_apart(contact, points, gap)} Are they another person's, or of another visit?"
                    )

    def _on_mesh(self, contact: Contact, points: FloatArray, gap: float) -> tuple[Fix | None, str]:
        if fix := contact.turned(points, gap):
            return fix, ""
        # Cliniface turns a scan to face the front, and saves its landmarks where they then lie.
        if gap > NEAR or "cliniface" in self.found.formats:
            known = contact.rough_points
            guide = np.array([known.get(name, [np.nan] * 3) for name in self.names])
            guides = np.full((2, *points.shape), np.nan)
            guides[:, self._columns] = np.array([guide, guide[self.mirror_order]])[:, self._places]
            if fix := contact.moved(points, list(guides), gap):
                return fix, ""
        fault = "No change of unit, axes or pose puts them there. Are they of another visit?"
        return None, f"{_apart(contact, points, gap)} {fault}" if gap > NEAR else ""

    def _on_image(self, contact: Contact, points: FloatArray, index: int) -> tuple[Fix | None, str]:
        """Only a photograph's own file can say whether points that are turned were placed in its raw pixels."""
        size = np.array([contact.scan.width_px or 0, contact.scan.height_px or 0], dtype=float)
        downward = FLIP_Y if self._is_y_up else np.eye(2)
        pose = _pose(self.named(points[None])[0] @ downward, self.face)
        is_sideways = abs(pose[1, 0]) > SIDEWAYS
        # Upside down and mirrored, they merely count y upwards. A profile may face either way.
        if is_sideways or (pose[1, 1] < -0.5 and not (self.pairs and np.linalg.det(pose) < 0)):
            if (turn := contact.exif_turn) is not None and (pose @ turn)[1, 1] > 0.5:
                upright = Fix(downward @ turn, (size - 1) * ((downward @ turn).sum(axis=0) < 0), RAW)
                fix, fault = _within(points, np.abs(turn) @ size)
                return None if fault else fix.then(upright) if fix else upright, fault
            if is_sideways or self.pairs:
                self._sideways += [index] * bool(is_sideways)
                self.doubts[index] = (
                    f"Their face is a {'quarter' if is_sideways else 'half'} turn from upright. "
                    "Was the image turned after they were placed?"
                )
        return _within(points, size)

    def _check_sizes(self) -> None:
        """A scan of coordinates only has one unit for all its placements: its own, or else that of its last."""
        bare = {index: scan for index, scan in enumerate(self.scans) if scan and not scan.file_name}
        last = {scan: index for index, scan in bare.items()}
        shared = {last[scan] for index, scan in bare.items() if scan.mm_per_unit or index != last[scan]}
        indices, sizes = np.array([i for i, scan in bare.items() if last[scan] in shared]), np.zeros(len(self.scans))
        for batch in batches(indices):
            sizes[batch] = relative_sizes(self.points(batch, fixed=False), self.face)
        own = np.select([is_human(sizes * mm) for mm in UNITS.values()], list(UNITS.values()), np.nan)
        held = np.full(len(sizes), np.nan)
        held[list(bare)] = [scan.mm_per_unit or own[last[scan]] for scan in bare.values()]
        factors = np.where(is_human(sizes * held), np.nan, own / held)
        for factor in np.unique(factors[np.isfinite(factors)]):
            self.fixes |= dict.fromkeys(np.flatnonzero(factors == factor).tolist(), axes_fix(factor * np.eye(3)))

    def _check_upright(self) -> None:
        """A face is upright if its points run down the image as the protocol's do."""
        shared = {}
        for batch in batches(self.indices):
            y = self.points(batch, fixed=True)[..., 1:]
            usual = np.where(np.isfinite(y), self.face[:, 1:], np.nan)
            y, usual = centre(np.where(np.isfinite(usual), y, np.nan)), centre(usual)
            lean = np.nansum(y * usual, axis=(1, 2)) / np.maximum(centroid_size(y) * centroid_size(usual), 1e-300)
            is_told = (np.isfinite(usual).sum(axis=(1, 2)) >= LEAST_TO_TURN) & ~np.isin(batch, self._sideways)
            for index in batch[np.where(is_told, lean < -0.5, self._is_y_up)].tolist():
                scan, old = self.scans[index], self.fixes.get(index)
                bottom = scan.height_px - 1 if scan and scan.height_px else 0
                if bottom not in shared:
                    shared[bottom] = Fix(FLIP_Y, np.array([0.0, bottom]), UPWARD)
                fix = shared[bottom]
                self.fixes[index] = fix if not old else old.then(fix)

    def _check_anatomy(self, *, has_sides: bool) -> None:
        placed = np.intersect1d(np.array(self._places, dtype=int), np.flatnonzero(np.isfinite(self.face[:, 0])))
        face = self.face[placed]
        for batch in batches(self.indices if len(placed) >= 3 else self.indices[:0]):
            points = self.points(batch, fixed=True)[:, placed]
            hands = matching_side(points, face)
            points[hands < 0] = mirror(points[hands < 0])
            misses = align(points, face, scale=True) - face
            sizes = centroid_size(np.where(np.isfinite(misses), face, np.nan))
            is_enough = np.isfinite(misses[..., 0]).sum(axis=1) >= LEAST_POINTS
            self.is_unlike[batch] = is_enough & (np.sqrt(np.nansum(misses**2, axis=(1, 2))) > UNLIKE * sizes)
            self.hands[batch] = hands * has_sides  # a profile may face either way
        # A placement with too few points to tell follows its rater's others.
        lean: Counter[str] = Counter()
        for rater, hand in zip(self.raters, self.hands.tolist(), strict=True):
            lean[rater] += hand
        self._is_mirrored = np.where(self.hands == 0, [lean[rater] for rater in self.raters], self.hands) < 0


def _apart(contact: Contact, points: FloatArray, gap: float) -> str:
    distance = gap * extent(points) * (contact.mm_per_unit or 1)
    return f"They are a median of {distance:.3g} {'mm' if contact.mm_per_unit else 'units'} from the surface."


def _pose(points: FloatArray, face: FloatArray) -> FloatArray:
    """The turn or reflection that takes an upright face to these 2D points. None at all, where they do not tell."""
    shared = np.isfinite(points[:, 0] + face[:, 0])
    if shared.sum() < LEAST_TO_TURN:
        return np.eye(2)
    points, face = centre(points[shared]), centre(face[shared])
    left, strengths, right = np.linalg.svd(face.T @ points)
    is_alike = strengths.sum() > np.sqrt(1 - UNLIKE**2) * np.linalg.norm(points) * np.linalg.norm(face)
    return left @ right if is_alike else np.eye(2)


def _within(points: FloatArray, size: FloatArray) -> tuple[Fix | None, str]:
    placed = points[np.isfinite(points[:, 0])]
    if gap_to_image(points, *size) > NEAR:
        return None, "They fall outside the image. Was it resized or cropped?"
    if len(placed) < LEAST_POINTS or np.ptp(placed, axis=0).max() > size.min() / 40:
        return None, ""
    if np.abs(placed - 0.5).max() < 0.75:
        return Fix(np.diag(size), np.full(2, -0.5), "take them as fractions of the image's width and height"), ""
    return None, "They span only a few pixels. Are they in another unit?"
