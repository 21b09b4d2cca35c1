"""Where on the face a population varies, is asymmetric, and differs between groups.

Statisticians may see these maps but no one's face. So a map needs enough subjects, whoever asks, and a result holds
pictures and regional means, never a value for each vertex: two such results could be subtracted to leave one person.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics import groups, inference
from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part, shared
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Cohort, Surfaces, plural
from analytics.errors import NotEstimable
from analytics.figures.maps import Canvas
from analytics.figures.theme import Plot
from analytics.morphometrics.effects import FEWEST, FEWEST_EFFECTIVE
from analytics.population import design as d
from analytics.population.dense import Faces, left_half, read_faces
from analytics.population.linear import FlipTest, Model
from analytics.population.sample import dropped_words
from analytics.population.source import unused_corrections
from analytics.selection import unrelated

FEWEST_FOR_OWN_FACE = 30
ALONG = {"normal": "across the skin", "x": "sideways", "y": "up and down", "z": "forward and back"}
DIRECTION = Parameter(
    "direction",
    "Direction",
    "A scan measures where the skin is. How the mask slides along it is less certain.",
    "normal",
    tuple((key, words.capitalize()) for key, words in ALONG.items()),
)
MODEL = Parameter("source", "Model", "Whose fits are used. By default, the model that fitted most.", offers="models")
PERMUTATIONS = Parameter("permutations", "Permutations", "For the tests.", 999, bounds=(99, 9_999))
DOTS = "Dots mark skin that is significant at 5% after correction for all vertices. "
GREY = "Dark grey skin was seen on too few scans."


@dataclass(frozen=True)
class Study:
    """The faces that all three sections share, and how to draw on their average."""

    surfaces: Surfaces
    faces: Faces
    chosen: d.Chosen
    direction: str
    used: str

    @cached_property
    def half(self) -> IntArray:
        return left_half(self.surfaces)

    @cached_property
    def areas(self) -> FloatArray:
        return self.surfaces.areas[self.half] * np.where(self.surfaces.twins[self.half] == self.half, 1, 2)

    @cached_property
    def regions(self) -> dict[str, FloatArray]:
        """Each region's area at each vertex. A region and its twin are one."""
        own = {name.removesuffix("_l").replace("_", " "): at for name, at in self.surfaces.regions.items()}
        own = {name: at[self.half] for name, at in own.items() if not name.endswith(" r")}
        return {"whole face": self.areas} | {name: at * self.areas for name, at in own.items()}

    @cached_property
    def canvas(self) -> Canvas:
        is_own = self.faces.n_in_mean >= FEWEST_FOR_OWN_FACE
        return Canvas(self.faces.mean if is_own else self.surfaces.vertices, self.surfaces.triangles)

    @property
    def sides(self) -> tuple[str, str]:
        return ("healthy", "affected") if self.chosen.is_recoded else ("right", "left")

    def values(self, outcome: str, chosen: d.Chosen, level: IntArray) -> FloatArray:
        """Return (n_scans, n_half), NaN altogether at vertices that too few of some group show."""
        values: FloatArray = getattr(self.faces, outcome)[np.searchsorted(self.faces.scans, chosen.scans)]
        if outcome == "asymmetry":
            values[chosen.mirrored] *= -1
        for index in np.unique(level):
            members = level == index
            values[:, inference.count(values[members]) < max(FEWEST, members.sum() / 2)] = np.nan
        if np.isnan(values).all():
            raise NotEstimable(f"No part of the face was seen on both sides in {FEWEST} subjects of each group.")
        return values

    def by_region(self, values: FloatArray) -> FloatArray:
        """Return the means by area of (..., n_half) values, as (..., n_regions)."""
        areas = np.column_stack(list(self.regions.values())).astype(values.dtype)
        return groups.ratio(np.nan_to_num(values) @ areas, ~np.isnan(values) @ areas).astype(float)

    def draw(self, values: FloatArray, outcome: str, title: str, significant: BoolArray | None = None) -> Plot:
        """outcome: "shape" or "asymmetry" for signed values of those, "amount" for others, "" for sizes."""
        across = -1 if self.direction == "x" else 1
        whole, marked = np.empty(len(self.surfaces.twins)), np.zeros(len(self.surfaces.twins), dtype=bool)
        whole[self.surfaces.twins[self.half]] = values * {"shape": across, "asymmetry": -across}.get(outcome, 1)
        whole[self.half] = values
        marked[self.half] = marked[self.surfaces.twins[self.half]] = False if significant is None else significant
        right, left = (f"{side.capitalize()} side" for side in self.sides)
        return self.canvas.map(whole, title, (right, left), signed=bool(outcome), significant=marked)


@part("mean_asymmetry", "Mean asymmetry", d.COMPARE, d.SIDES, DIRECTION, d.SIZE, MODEL, PERMUTATIONS, d.SEED)
def mean_asymmetry(cohort: Cohort, options: Options) -> r.Section:
    study = _study(cohort, options)
    chosen, (right, left), along = study.chosen, study.sides, ALONG[options["direction"]]
    everyone = np.zeros(len(chosen.scans), dtype=int)
    amount = study.values("amount", chosen, everyone)
    mean_amount, rms = inference.mean(amount), np.sqrt(study.by_region(np.square(amount, out=amount)))
    del amount
    values = study.values("asymmetry", chosen, everyone)
    family = unrelated(cohort, chosen.scans)
    test, mean, significant = _test(Model.of_mean(len(values), family), values, options)
    regional, share = inference.mean_test(study.by_region(values), family), study.by_region(significant)
    meaning = {
        "normal": "Red skin is fuller than its mirror image",
        "x": f"Red skin and its twin sit towards the {left} side",
        "y": "Red skin is higher than its twin",
        "z": "Red skin is further forward than its twin",
    }[options["direction"]]
    answer = f"There is no clear mean asymmetry {along} (p = {test.p:.3f})"
    if test.p <= 0.05:
        answer = f"The population is asymmetric {along} (p = {test.p:.3f})"
    if share[0]:
        largest = int(np.nanargmax(np.abs(regional.estimate[1:]) * (share[1:] > 0))) + 1
        answer += f". Over {share[0]:.0%} of the skin it is significant after correction, and largest at the "
        answer += f"{list(study.regions)[largest]}: {r.phrase(regional.interval[largest], 'mm')}, {left} less {right}"
    backdrop = "the cohort's symmetric average"
    if study.faces.n_in_mean < FEWEST_FOR_OWN_FACE:
        backdrop = f"the template, since an average of under {FEWEST_FOR_OWN_FACE} subjects is too like their faces"
    return r.Section(
        answer=f"{answer}. The {len(values):,} faces differ from their mirror images by "
        f"{inference.mean(rms)[0]:.2f} mm (RMS) on average.",
        figures=[
            r.Figure(
                "mean_asymmetry",
                f"Mean asymmetry {along} (n = {len(values):,})",
                study.draw(mean[0], "asymmetry", "Less its mirror image, mm", significant == 1),
                f"{meaning}. {DOTS}{GREY} The face is {backdrop}.",
            ),
            r.Figure(
                "mean_amount",
                "Mean amount of asymmetry, in any direction",
                study.draw(mean_amount, "", "Distance from its mirror image, mm"),
                "Opposite asymmetries do not cancel here. Errors of scanning and fitting add to it.",
            ),
        ],
        tables=[
            r.table(
                "asymmetry_by_region",
                "Asymmetry by region",
                r.text("region", "Region", study.regions),
                r.count("n_subjects", "Subjects", regional.n),
                r.estimate("mean", f"{left.capitalize()} less mirrored {right}, mm", regional.interval),
                r.percent("share_significant", "Significant skin", share),
                r.mean_sd("rms", "Amount, RMS mm", inference.mean(rms), inference.sd(rms)),
                note="Means are weighted by area. The intervals are not corrected for multiple tests.",
            )
        ],
        alerts=d.cancelling(cohort, chosen),
        used=study.used,
        methods="A symmetric mask was fitted to one scan of each subject, and mirrored in its robustly fitted "
        "midsagittal plane. The symmetric part of each face was fitted to the template"
        f"{', with scaling' if options['size'] == 'removed' else ' without scaling'}. Displacements were taken "
        f"{along}, where the scan showed both sides. Mean asymmetry was tested by {options['permutations']:,} random "
        f"reflections of subjects (seed {options['seed']}). All maps control the family-wise error rate at 5% by the "
        f"largest statistic over the vertices.{d.kin_methods(family)}{chosen.methods}",
    )


@part("variability", "Variability")
def variability(cohort: Cohort, options: Options) -> r.Section:
    study, along = _study(cohort, options), ALONG[options["direction"]]
    everyone = np.zeros(len(study.chosen.scans), dtype=int)
    shape, asymmetry = (inference.sd(study.values(name, study.chosen, everyone)) for name in ("shape", "asymmetry"))
    regional = np.sqrt(study.by_region(np.stack([shape, asymmetry]) ** 2))
    most = [list(study.regions)[1 + index] for index in np.nanargmax(regional[:, 1:], axis=1)]
    return r.Section(
        answer=f"Faces vary {along} with an SD of {regional[0, 0]:.2f} mm, most at the {most[0]}. Their asymmetry "
        f"varies with an SD of {regional[1, 0]:.2f} mm, most at the {most[1]}.",
        figures=[
            r.Figure("shape_sd", f"Variability of the symmetric face {along}", study.draw(shape, "", "SD, mm"), GREY),
            r.Figure(
                "asymmetry_sd",
                f"Fluctuating asymmetry {along}",
                study.draw(asymmetry, "", "SD of the difference between the sides, mm"),
                "It includes the errors of scanning and fitting.",
            ),
        ],
        tables=[
            r.table(
                "variability_by_region",
                "Variability by region",
                r.text("region", "Region", study.regions),
                r.number("shape_sd", "Symmetric face, SD mm", regional[0]),
                r.number("asymmetry_sd", "Asymmetry, SD mm", regional[1]),
            )
        ],
    )


@part("group_maps", "Groups compared", d.BASELINE, d.GROUP, d.ADJUST, d.CENTRES)
def group_maps(cohort: Cohort, options: Options) -> r.Section:
    study = _study(cohort, options)
    design, along = d.design(cohort, study.faces.scans, options, smallest=FEWEST), ALONG[options["direction"]]
    if design.model.n_effective.min() < FEWEST_EFFECTIVE:
        raise NotEstimable(f"The effect of {design.title} rests on so few subjects that a map would show their faces.")
    titles = {"shape": "Symmetric face", "asymmetry": "Directional asymmetry", "amount": "Amount of asymmetry"}
    figures, tests, shares, effects = [], [], [], []
    for outcome, title in titles.items():
        test, estimate, significant = _test(design.model, study.values(outcome, design.chosen, design.level), options)
        tests.append(test)
        shares.append(study.by_region(significant))
        effects.append(study.by_region(estimate))
        heading, caption = f"{title}{f' {along}' * (outcome != 'amount')}", DOTS + GREY
        if len(estimate) == 1:
            heading += f": {design.contrasts[0]}"
            picture = study.draw(estimate[0], outcome, "Difference, mm", significant == 1)
        else:
            spread = np.ptp(np.vstack([estimate, 0 * estimate[0]]), axis=0)
            picture = study.draw(spread, "", "Highest group less lowest, mm", significant == 1)
            caption += " Choose a group to see its own difference from the baseline."
        figures.append(r.Figure(f"group_{outcome}", heading, picture, caption))
    p = np.array([test.p for test in tests])
    findings = [
        f"{title}: {'differs' if each <= 0.05 else 'no clear difference'} (corrected p = {each:.3f})"
        + f", significant over {share[0]:.0%} of the skin" * bool(share[0] and each <= 0.05)
        for title, each, share in zip(titles.values(), inference.bonferroni(p), shares, strict=True)
    ]
    contrast, region = np.divmod(np.arange(effects[0].size), len(study.regions))
    columns = [
        column
        for (key, title), effect, share in zip(titles.items(), effects, shares, strict=True)
        for column in (
            r.number(key, f"{title}, mm", effect.ravel(), 2 if design.levels else 4),
            r.percent(f"{key}_significant", "Significant skin", share[region]),
        )
    ]
    return r.Section(
        answer=f"By {design.title}: {design.sizes}. {'. '.join(findings)}.",
        figures=figures,
        tables=[
            r.table(
                "map_tests",
                f"Effect of {design.title}",
                r.text("outcome", "Outcome", titles.values()),
                r.count("n_subjects", "Subjects", [design.model.n_subjects] * len(tests)),
                r.percent("r_squared", "Variation explained", [test.r_squared for test in tests]),
                *r.p_values(p),
                r.percent("share_significant", "Significant skin", [share[0] for share in shares]),
                note="Bonferroni's correction is for these 3 tests. Each map is corrected for its own vertices.",
            ),
            r.table(
                "differences_by_region",
                "Mean differences by region",
                r.text("region", "Region", np.array(list(study.regions))[region]),
                r.text("contrast", "Contrast", np.array(design.contrasts)[contrast]),
                *columns,
                note=f"Signed values are those of the {study.sides[1]} side.",
            ),
        ],
        used=f"Used {plural(len(design.level), 'fit')}.{dropped_words(design.chosen.words)}",
        alerts=list(design.alerts),
        methods=design.methods(options),
    )


def _test(model: Model, values: FloatArray, options: Options) -> tuple[FlipTest, FloatArray, FloatArray]:
    """Return the test, its estimates, and 1 or 0 for whether each vertex is significant; NaN where there is none."""
    test = model.test(values[..., None], n_flips=options["permutations"], seed=options["seed"])
    known = np.where(test.n_subjects >= FEWEST, 1, np.nan)
    if np.isnan(known).all():
        raise NotEstimable(f"No part of the face was seen on every scan of {FEWEST} subjects.")
    return test, test.estimate[..., 0] * known, np.where(test.p_corrected <= 0.05, known, 0 * known)


@shared
def _study(cohort: Cohort, options: Options) -> Study:
    if not (surfaces := cohort.surfaces) or not surfaces.fits:
        raise NotEstimable("Maps need 3D scans to which a model has fitted the mask. Imported landmarks have no fit.")
    has_fit = np.array([key in surfaces.fits for key in zip(cohort.scan.tolist(), cohort.source.tolist(), strict=True)])
    counts = np.bincount(cohort.source[has_fit & cohort.is_trusted], minlength=1)
    source = cohort.find_source(options["source"]) if options["source"] else int(counts.argmax())
    scans = np.unique(cohort.scan[has_fit & cohort.is_trusted & (cohort.source == source)])
    n_without = groups.n_distinct(cohort.scan) - len(scans)
    _require_enough(groups.n_distinct(cohort.scans.subject[scans]))
    chosen = d.one_each(cohort, scans, options)
    _require_enough(len(chosen.scans))
    needed = chosen.scans
    with suppress(NotEstimable):  # the section on groups says why
        needed = np.union1d(needed, d.design(cohort, scans, options, smallest=FEWEST).chosen.scans)
    in_mean, scale = np.isin(needed, chosen.scans), options["size"] == "removed"
    faces = read_faces(surfaces, source, needed, in_mean, direction=options["direction"], scale=scale)
    chosen = chosen.where(np.isin(chosen.scans, faces.scans), "with too little of the face on both sides")
    _require_enough(len(chosen.scans))
    dropped = [f"{plural(n_without, 'scan')} with no fit, or a doubted one"] * bool(n_without) + chosen.words
    dropped += unused_corrections(cohort, cohort.source == source)
    used = f"Used {plural(len(chosen.scans), 'fit')} by {cohort.sources[source].label}, one for each subject."
    return Study(surfaces, faces, chosen, options["direction"], used + dropped_words(dropped))


def _require_enough(n_subjects: int) -> None:
    if n_subjects < FEWEST:
        raise NotEstimable(
            f"A map needs {FEWEST} subjects with a usable fit, or it would show their faces; there are {n_subjects}."
        )


ANALYSIS = Analysis(
    "maps",
    "Face maps",
    "Where on the face is the population asymmetric, where does it vary, and where do groups differ?",
    (mean_asymmetry, variability, group_maps),
    takes="surfaces",
    tab=66,
    topic="asymmetry",
    in_report=False,
)
