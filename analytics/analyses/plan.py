"""Plan a reliability study."""

from analytics import results as r
from analytics.analysis import Analysis, Options, Parameter, part
from analytics.cohort import Cohort
from analytics.reliability.sample_size import n_raters_for_mean, n_subjects_for_width

ICC = Parameter("icc", "Expected ICC", "From a pilot, or from the reliability dashboard.", 0.8, bounds=(0.01, 0.99))
WIDTH = Parameter("width", "Width of the 95% interval", "From its lower to its upper limit.", 0.2, bounds=(0.01, 1))
RATERS = (2, 3, 4, 5, 6, 8, 10)
WANTED = (0.75, 0.8, 0.9, 0.95, 0.99)


@part("plan", "Subjects and annotators needed", ICC, WIDTH)
def plan(cohort: Cohort, options: Options) -> r.Section:
    icc, width = options["icc"], options["width"]
    subjects = [n_subjects_for_width(icc, width, k) for k in RATERS]
    return r.Section(
        answer=f"To estimate an ICC of {icc:g} with a 95% interval {width:g} wide, have {subjects[0]:,} subjects "
        f"placed by 2 annotators each, or {subjects[1]:,} by 3.",
        tables=[
            r.table(
                "sample_size",
                "Designs that give this precision",
                r.count("n_annotators", "Annotators, or repeats, for each subject", RATERS),
                r.count("n_subjects", "Subjects", subjects),
                r.count("n_placements", "Placements in all", [n * k for n, k in zip(subjects, RATERS, strict=True)]),
                note="This assumes that annotators' own offsets are small. Where they are large, only more annotators "
                "narrow the interval for absolute agreement.",
            ),
            r.table(
                "averaging",
                "Placements to average for a more reliable value",
                r.number("wanted_icc", "Wanted ICC of the mean", WANTED),
                r.count("n_placements", "Placements for each scan", [n_raters_for_mean(icc, each) for each in WANTED]),
            ),
        ],
        methods=f"The sample size was chosen by Bonett's method, for a 95% interval of width {width:g} about an "
        f"expected ICC of {icc:g}.",
    )


ANALYSIS = Analysis(
    "plan", "Planning", "How many subjects and annotators does a precise ICC need?", (plan,), "nothing", 70
)
