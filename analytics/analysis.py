"""The extension point. A module in `analytics.analyses` that defines ANALYSIS gets its job, page, API resource,
`facedb analyse` method, downloads and report section from that one declaration.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Literal, TypeVar

from analytics.cephalometry.skeleton import ESTIMATE_NOTE
from analytics.cohort import Cohort
from analytics.errors import BadParameter, NotEstimable
from analytics.geometry.common_frame import at_mean_size, describe_frame
from analytics.results import Result, Section, plain
from analytics.selection import guessed_order, prepare, select

Options = Mapping[str, Any]
T = TypeVar("T")
MAX_TEXT, MAX_VALUES, MAX_NUMBERS = 200, 200, 8
# The questions under which analyses are listed, each with a short name for menus.
TOPICS = {
    "landmarks": ("Landmark quality", "How good are the landmarks?"),
    "asymmetry": ("Symmetry, groups", "How symmetric are the faces, and where do groups differ?"),
    "clinic": ("Clinical measures", "What do the clinical measures show?"),
    "shape": ("Shape variation", "How does facial shape vary?"),
    "association": ("Shape and traits", "What does shape go with, and what does it predict?"),
    "genetics": ("Heritability", "How much of the face is inherited, and what should a GWAS test?"),
}


@dataclass(frozen=True)
class Parameter:
    """The default's type is the parameter's: a number, a text, or a tuple for several of either.

    choices: fixed (value, label) pairs. offers: the name of a list that depends on the data; see `selection.offers`.
    is_prominent: a page keeps it in view. blank: what a form shows while it is empty.
    """

    name: str
    label: str
    help: str
    default: float | int | str | tuple[str, ...] | tuple[float, ...] = ""
    choices: tuple[tuple[str, str], ...] = ()
    offers: str = ""
    bounds: tuple[float, float] = (0, 1e6)
    is_prominent: bool = False
    blank: str = ""

    @property
    def is_typed_list(self) -> bool:
        """Whether it takes several texts that no form can offer."""
        return self.default == () and not (self.choices or self.offers)

    def parse(self, given: Any) -> Any:
        values = [str(each) for each in _several(given)]
        if self.is_typed_list:
            values = ",".join(values).split(",")
        values = [value.strip() for value in values if value.strip()]
        if len(values) > MAX_VALUES or any(len(value) > MAX_TEXT or not value.isprintable() for value in values):
            raise BadParameter(f"{self.name} takes at most {MAX_VALUES} values of {MAX_TEXT} printable characters.")
        if not values or given is None:
            return self.default
        if isinstance(self.default, tuple):
            if not self.default:
                return tuple(sorted(set(values)))
            numbers = {self._number(each, float) for value in values for each in value.replace(",", " ").split()}
            if not 0 < len(numbers) <= MAX_NUMBERS:
                raise BadParameter(f"{self.name} takes 1 to {MAX_NUMBERS} numbers.")
            return tuple(sorted(numbers))
        if isinstance(self.default, str):
            if self.choices and values[-1] not in dict(self.choices):
                raise BadParameter(f"{self.name} must be one of {', '.join(dict(self.choices))}.")
            return values[-1]
        return self._number(values[-1], type(self.default))

    @staticmethod
    def text(value: Any) -> str:
        """Return a value as `parse` reads it."""
        return " ".join(
            str(each).removesuffix(".0") if isinstance(each, float) else str(each) for each in _several(value)
        )

    def _number(self, text: str, kind: type[float]) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not self.bounds[0] <= value <= self.bounds[1]:
            words = "a whole number" if isinstance(self.default, int) else "a number"
            raise BadParameter(f"{self.name} must be {words} from {self.bounds[0]:,.10g} to {self.bounds[1]:,.10g}.")
        return value


def checked(owner: str, parameters: Iterable[Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return every parameter's checked value. Raises BadParameter."""
    known = {parameter.name: parameter for parameter in parameters}
    if unknown := sorted(set(given) - set(known)):
        raise BadParameter(f"{owner} has no parameter '{unknown[0][:50]}'. It has: {', '.join(known) or 'none'}.")
    return {name: parameter.parse(given.get(name, ())) for name, parameter in known.items()}


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


FILTERS = (
    Parameter("annotator", "Annotators", "Use only these annotators.", (), offers="annotators"),
    Parameter("visit", "Visit", "Use only this visit.", offers="visits"),
    Parameter("subgroup", "Subgroup", "Use only this subgroup, such as sex=female.", offers="subgroups"),
    Parameter("without", "Leave out landmarks", "Leave these landmarks out altogether.", (), offers="landmarks"),
    Parameter("omit", "Leave out subjects", "Their pseudonyms, with commas between them.", ()),
    Parameter("by", "Only their placements by", "The omitted subjects' other placements stay.", offers="annotators"),
    Parameter(
        "fit",
        "Superimposition",
        "One rigid fit per scan keeps all the error. Partial Procrustes fits each placement, and hides some.",
        "scan",
        (("scan", "One rigid fit per scan"), ("partial-procrustes", "Partial Procrustes")),
    ),
)


@dataclass(frozen=True)
class Part:
    """One section of a result. `compute` may raise NotEstimable, which costs only this section.

    for_estimates: it is left out unless the cohort has skeletal points that were estimated from photographs.
    """

    key: str
    title: str
    compute: Callable[[Cohort, Options], Section]
    parameters: tuple[Parameter, ...] = ()
    for_estimates: bool = False

    def run(self, cohort: Cohort, options: Options) -> Section:
        try:
            return replace(self.compute(cohort, options), key=self.key, title=self.title)
        except NotEstimable as reason:
            return self.refuse(reason)

    def refuse(self, reason: NotEstimable) -> Section:
        return Section(not_estimable=str(reason), key=self.key, title=self.title)


def shared(compute: Callable[[Cohort, Options], T]) -> Callable[[Cohort, Options], T]:
    """Work a thing out once, however many sections of an analysis ask for it."""

    def keyed(cohort: Cohort, settings: tuple[tuple[str, object], ...]) -> T:
        return compute(cohort, dict(settings))

    return wraps(compute)(lambda cohort, options: cohort.once(keyed, tuple(options.items())))


def without_zoom(compute: Callable[[Cohort, Options], Section]) -> Callable[[Cohort, Options], Section]:
    """For a section that sets error against how much faces differ. In pixels, that is mostly the camera's zoom."""

    @wraps(compute)
    def scaled(cohort: Cohort, options: Options) -> Section:
        if cohort.unit != "px" or not cohort.frame:
            return compute(cohort, options)
        section = compute(cohort.once(at_mean_size), options)
        why = "Pixels have no common scale, so each scan was scaled to the mean size, with its placements together."
        methods = section.methods and f"{section.methods} For this, each scan was scaled to the mean size."
        return replace(section, used=f"{section.used} {why}".lstrip(), methods=methods)

    return scaled


def part(key: str, title: str, *parameters: Parameter) -> Callable[[Callable[[Cohort, Options], Section]], Part]:
    return lambda compute: Part(key, title, compute, parameters)


@dataclass(frozen=True)
class Analysis:
    """takes: "landmarks"; "ratings", which landmarks also give; "surfaces", which only a study has; "shapes", which
    are landmarks, surfaces or a table of traits, and which the analysis superimposes itself;
    "expression_sets", the values of each visit's frontal photographs, which only a study has; "grades", its clinical
    grades; or "nothing".
    tab: its place among the dashboards, or None for one that is shown only as part of another.
    in_report: False where it answers only a question that someone has chosen.
    compares_tables: the command takes a second table, as the baseline of its `compare` parameter.
    topic: the key in TOPICS of the question that it helps to answer.
    scans: the kind of scan and the track of its protocol, where it is about one only.
    """

    name: str
    title: str
    question: str
    parts: tuple[Part, ...]
    takes: Literal["landmarks", "ratings", "surfaces", "shapes", "expression_sets", "grades", "nothing"] = "landmarks"
    tab: int | None = None
    in_report: bool = True
    compares_tables: bool = False
    topic: str = "landmarks"
    scans: tuple[str, str] | None = None

    @property
    def parameters(self) -> list[Parameter]:
        own = [parameter for each in self.parts for parameter in each.parameters]
        of_scans, of_raters = ("visit", "subgroup", "omit"), ("annotator", "by")
        only: dict[str, tuple[str, ...]] = {"surfaces": of_scans, "expression_sets": of_scans}
        only |= {"shapes": (*of_scans, *of_raters, "without"), "grades": (*of_scans, *of_raters)}
        filters = [each for each in FILTERS if each.name in only.get(self.takes, [each.name])]
        return list(dict.fromkeys([*own, *(() if self.takes == "nothing" else filters)]))

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter's checked value. Raises BadParameter."""
        return checked(self.name, self.parameters, given)

    def changed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the checked values that are not the defaults, in one form for all equal requests."""
        options = self.options(given)
        values = {p.name: options[p.name] for p in self.parameters if options[p.name] != p.default}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    def run(self, cohort: Cohort | None = None, /, **given: Any) -> Result:
        """Return the result for a cohort, with any parameters by name. Raises BadParameter, never NotEstimable."""
        return self.compute(Cohort.empty() if cohort is None else cohort, given)

    def compute(
        self, cohort: Cohort, given: Mapping[str, Any], progress: Callable[[int, int], None] | None = None
    ) -> Result:
        options = self.options(given)
        result = Result(self.name, self.title, self.changed(given), [], is_simulated=cohort.is_simulated)
        try:
            if self.takes == "landmarks" and len(cohort) and not cohort.landmarks:
                raise NotEstimable("This analysis needs a table of landmarks.")
            if self.topic == "landmarks":
                cohort = cohort.unseen()
            if self.takes != "nothing":
                cohort = (select if self.takes in ("surfaces", "shapes") else prepare)(cohort, options)
        except NotEstimable as reason:
            return replace(result, sections=[self.parts[0].refuse(reason)], dropped=list(cohort.dropped))
        sections = []
        for n_done, each in enumerate(self.parts):
            if progress:
                progress(n_done, len(self.parts))
            if cohort.estimates or not each.for_estimates:
                sections.append(each.run(cohort, options))
        # How well landmarks are placed does not depend on which visit came first.
        on_order = [] if self.topic == "landmarks" else guessed_order(cohort, options)
        return replace(
            result,
            sections=sections,
            used=cohort.describe(slice(None)) if len(cohort) and (cohort.landmarks or self.takes != "shapes") else "",
            dropped=list(cohort.dropped),
            cautions=[*[ESTIMATE_NOTE] * bool(cohort.estimates), *cohort.cautions, *on_order],
            has_estimates=bool(cohort.estimates),
            frame=dict(zip(cohort.landmarks, map(plain, cohort.frame.mean), strict=True)) if cohort.frame else {},
            methods=" ".join(filter(None, [describe_frame(cohort), *(section.methods for section in sections)])),
        )
