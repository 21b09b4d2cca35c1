"""Sets of eight photographs, many at once: their one scale, measures, movement from rest, scores and checks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import in_words
from analytics.geometry.procrustes import Transform, mean_shape
from analytics.palsy import face, scores
from analytics.palsy.expressions import EXPRESSIONS, SLOT
from analytics.palsy.face import IRISES, MOST_TURN_DEGREES, MOST_TURN_FROM_REST_DEGREES, SIDES
from analytics.palsy.measures import (
    ASSUMED_IRIS_MM,
    COLUMN,
    HUMAN_PUPILS_MM,
    MEASURES,
    WRONG_IRIS,
    WRONG_SCALE,
    is_human_iris,
    measure,
)

CLOSURES = [SLOT["gentle_closure"], SLOT["tight_closure"]]
MARKED = np.array([each.marked for each in MEASURES])


@dataclass(frozen=True, eq=False)
class Sets:
    """A photograph that is missing is NaN. A lone photograph goes in the place of rest.

    faces: (n_sets, 8, 70, 2) in pixels. iris_radii: (n_sets, 8, 2) in pixels.
    mm_per_pixel: (n_sets, 8) where a photograph's own scale was measured. iris_mm: (n_sets,) measured diameters.
    affected: (n_sets,), 0 for right, 1 for left and -1 where no single side is known to be affected.
    """

    faces: FloatArray
    iris_radii: FloatArray
    mm_per_pixel: FloatArray
    iris_mm: FloatArray
    affected: IntArray

    @classmethod
    def empty(cls, n_sets: int) -> "Sets":
        """To be filled in place, before anything is asked of it."""
        shapes = [(len(SLOT), len(face.NAMES), 2), (len(SLOT), 2), (len(SLOT),), ()]
        faces, radii, scales, irises = (np.full((n_sets, *shape), np.nan) for shape in shapes)
        return cls(faces, radii, scales, irises, np.full(n_sets, -1))

    def __len__(self) -> int:
        return len(self.faces)

    @cached_property
    def is_present(self) -> BoolArray:
        return np.asarray(np.isfinite(self.faces).any(axis=(-2, -1)))

    @cached_property
    def _seen(self) -> tuple[FloatArray, FloatArray]:
        return face.without_hidden_irises(self.faces, self.iris_radii)

    @cached_property
    def _reference(self) -> tuple[FloatArray, FloatArray]:
        """Each set's face and iris radius that the others are laid on: at rest, unless no iris shows there."""
        faces, radii = self._seen
        first = np.arange(len(self)), np.isfinite(faces[:, :, IRISES, 0]).any(axis=-1).argmax(axis=1)
        return face.with_both_irises(faces[first]), mean_shape(radii[first], axis=-1)

    @cached_property
    def _onto(self) -> Transform:
        return face.onto(self.faces, self._reference[0][:, None])

    @cached_property
    def _scale(self) -> tuple[FloatArray, list[str]]:
        """The millimetres of a pixel of each reference, and where they come from."""
        by_ruler = mean_shape(self.mm_per_pixel / self._sizes, axis=1)
        is_measured = is_human_iris(self.iris_mm)
        by_iris = np.where(is_measured, self.iris_mm, ASSUMED_IRIS_MM) / (2 * self._reference[1])
        sources = np.select([by_ruler > 0, np.isnan(by_iris), is_measured], ["photograph", "", "iris"], "assumed")
        return np.where(by_ruler > 0, by_ruler, by_iris), sources.tolist()

    @property
    def _sizes(self) -> FloatArray:
        """A pixel of each photograph, in pixels of its reference."""
        return np.where(np.isfinite(self._onto.shift[..., 0]) & (self._onto.scale > 0), self._onto.scale, np.nan)

    def scale_basis(self, index: int) -> str:
        """Whether the scale is "measured" or "assumed". Empty where there is none."""
        return {"photograph": "measured", "iris": "measured"}.get(source := self._scale[1][index], source)

    def scale_in_words(self, index: int) -> str:
        return {
            "photograph": "measured on a photograph of the set",
            "iris": f"measured: an iris of {self.iris_mm[index]:g} mm",
            "assumed": f"assumed: an iris of {ASSUMED_IRIS_MM} mm",
            "": "unknown",
        }[self._scale[1][index]]

    @cached_property
    def scales(self) -> FloatArray:
        """(n_sets, 8) mm a pixel. The face carries the set's one scale to each photograph, so the camera may move."""
        return self._scale[0][:, None] * self._sizes

    @cached_property
    def _pupils_mm(self) -> FloatArray:
        return np.linalg.norm(np.diff(self._reference[0][:, IRISES], axis=1)[:, 0], axis=-1) * self._scale[0]

    @cached_property
    def has_human_size(self) -> BoolArray:
        return (self._pupils_mm >= HUMAN_PUPILS_MM[0]) & (self._pupils_mm <= HUMAN_PUPILS_MM[1])

    @cached_property
    def _steady(self) -> FloatArray:
        """Each face with the irises where they are in the reference, wherever the eyes have gone."""
        faces = self.faces.copy()
        faces[:, :, IRISES] = self._onto.undo(self._reference[0][:, None, IRISES])
        return faces

    @cached_property
    def completed(self) -> FloatArray:
        """The faces as they are measured. Eyes that close hide their irises or roll them up, so they borrow them."""
        borrows = np.asarray(np.isnan(self._seen[0][:, :, IRISES]).any(axis=(-2, -1)))
        borrows[:, CLOSURES] = True
        return np.where(borrows[..., None, None], self._steady, self.faces)

    @cached_property
    def measures(self) -> FloatArray:
        """(n_sets, 8, n_measures, 2)"""
        return measure(self.completed, self.scales)

    @cached_property
    def is_marked(self) -> BoolArray:
        """(n_sets, 8, n_measures): where the sides differ markedly."""
        return np.abs(self.measures[..., 1] - self.measures[..., 0]) >= MARKED

    @cached_property
    def movement(self) -> FloatArray:
        """The change in each measure from rest. The irises are held still, so that a glance aside is no movement.

        A turn of the head would pass for a palsy, so it gives none.
        """
        steady = measure(self._steady, self.scales)
        is_turned = self.is_turned | self.is_turned[:, :1]
        return np.where(is_turned[..., None, None], np.nan, steady - steady[:, :1])

    @cached_property
    def sides(self) -> FloatArray:
        """(n_sets, n_scores, 2): each side's value of each score."""
        at_rest = np.where(self.is_turned[:, 0, None, None], np.nan, self.measures[:, 0])
        return scores.side_values(at_rest, self.movement)

    def recoded(self, values: FloatArray) -> FloatArray:
        """Turn (n_sets, ..., 2) from right and left into affected and healthy. NaN where those are not known."""
        affected = np.where(self.is_reversed, -1, self.affected).reshape(-1, *[1] * (values.ndim - 1))
        return np.where(affected == 0, values, np.where(affected == 1, values[..., ::-1], np.nan))

    @cached_property
    def ratios(self) -> FloatArray:
        return scores.ratios(*np.moveaxis(self.recoded(self.sides), -1, 0))

    @cached_property
    def overall(self) -> FloatArray:
        return scores.overall(self.ratios)

    @cached_property
    def turns(self) -> FloatArray:
        return face.turn_degrees(self.faces)

    @cached_property
    def is_turned(self) -> BoolArray:
        """A head whose turn is unknown counts as turned, since a turn is what hides the points that would tell."""
        is_straight = np.abs(self.turns) <= MOST_TURN_DEGREES
        at_rest = np.where(is_straight[:, :1], self.turns[:, :1], np.nan)
        return (self.is_present & ~is_straight) | (np.abs(self.turns - at_rest) > MOST_TURN_FROM_REST_DEGREES)

    @cached_property
    def is_turned_score(self) -> BoolArray:
        """(n_sets, n_scores): where the head is turned in either photograph that a score rests on."""
        return self.is_turned[:, :1] | self.is_turned[:, [SLOT[each.expression] for each in scores.SCORES]]

    @cached_property
    def _leads(self) -> FloatArray:
        """(n_sets, n_zones): the left's lead, as a share of the better side. 0 unless marked, NaN if neither moves."""
        moved = self.sides[:, scores.ZONES]
        better = moved.max(axis=-1)
        lead = (moved[..., 1] - moved[..., 0]) / np.where(better >= scores.LEAST_HEALTHY[scores.ZONES], better, np.nan)
        return lead * scores.is_marked(self.sides)[:, scores.ZONES]

    @cached_property
    def is_reversed(self) -> BoolArray:
        """Where the palsy is plainly on the side recorded as healthy, as in mirrored photographs.

        Synkinesis or contracture can make the affected brow and mouth move more, but leaves the healthy eye closing.
        """
        ahead = self._leads * np.select([self.affected == 0, self.affected == 1], [-1, 1])[:, None]
        eye = scores.ZONES.index(scores.POSITION["gentle_closure"])
        return np.asarray((ahead[:, eye] > 0) & ((ahead > 0).sum(axis=1) >= 2) & ~(ahead < 0).any(axis=1))

    @cached_property
    def is_healthy_weaker(self) -> BoolArray:
        return (self.affected >= 0) & (np.array(self.weaker) == np.array(SIDES)[(self.affected == 0) * 1])

    @cached_property
    def weaker(self) -> list[str]:
        """For each set, the side that clearly moves less or, where nothing moves, that droops; "" if neither does."""
        higher = np.diff(self.measures[:, 0])[..., 0] / MARKED
        signs = {"commissure_height": 2, "brow_height": 1, "mrd1": 1, "mrd2": -1}
        by_droop = np.where(self.is_marked[:, 0] & ~self.is_turned[:, :1], higher, 0)[
            :, [COLUMN[key] for key in signs]
        ] @ list(signs.values())
        left_is_better = np.where(np.isfinite(self._leads).any(axis=-1), np.nansum(self._leads, axis=-1), by_droop)
        return [str(side) for side in np.select([left_is_better > 0, left_is_better < 0], SIDES, "")]

    def missing(self, index: int) -> list[str]:
        return [key for key, is_there in zip(EXPRESSIONS, self.is_present[index], strict=True) if not is_there]

    def _turn_in_words(self, index: int, slot: int) -> str:
        turn = self.turns[index, slot]
        is_straight = bool(abs(turn) <= MOST_TURN_DEGREES)
        turn -= self.turns[index, 0] if is_straight else 0
        return f"about {abs(turn):.0f}° {'further than at rest ' * is_straight}to the subject's {SIDES[int(turn > 0)]}"

    def warnings(self, index: int) -> list[str]:
        """What should make a reader doubt the numbers of one set."""
        if not self.is_present[index].any():
            return []
        if not self.scale_basis(index) or np.isnan(self._reference[0][index, IRISES]).any():
            return ["No photograph shows an iris with its radius, so nothing can be measured."]
        found = []
        is_lone = self.is_present[index].sum() == 1
        where = [f" in {label.lower()}" * (not is_lone) for label in EXPRESSIONS.values()]
        slots, is_known = np.flatnonzero(self.is_turned[index]).tolist(), np.isfinite(self.turns[index])
        if turned := [self._turn_in_words(index, slot) + where[slot] for slot in slots if is_known[slot]]:
            found.append(
                f"The head is turned {in_words(turned)}. That makes the sides differ, so no score rests on it."
            )
        if unknown := [where[slot].strip() for slot in slots if not is_known[slot]]:
            found.append(
                f"{f'The turn of the head cannot be told {in_words(unknown)}'.strip()}, so no score rests on it. "
                "That needs the points 37 and 46, 29 or 30, and either 1 and 17 or 2 and 16."
            )
        if not self.has_human_size[index]:
            found.append(WRONG_SCALE.format(self._pupils_mm[index]))
        if self.iris_mm[index] > 0 and not is_human_iris(self.iris_mm[index]):
            found.append(WRONG_IRIS.format(self.iris_mm[index]))
        if self.is_healthy_weaker[index]:
            verdict = (
                "Its eye closes less too, so there are no ratios"
                if self.is_reversed[index]
                else "Synkinesis or contracture can do that"
            )
            found.append(
                f"The {SIDES[self.affected[index]]} side is recorded as affected, but the {self.weaker[index]} looks "
                f"weaker. {verdict}. Check the record, and that the camera did not mirror the photographs."
            )
        return found
