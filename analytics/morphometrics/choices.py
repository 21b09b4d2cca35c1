"""The parameters that the analyses of shape share."""

from dataclasses import replace

from analytics.analysis import Parameter

POINTS = Parameter(
    "points",
    "Points",
    "Pseudo-landmarks and dense fits need 3D scans to which a model has fitted the mask.",
    "landmarks",
    (("landmarks", "Landmarks"), ("pseudo", "Pseudo-landmarks"), ("dense", "Dense fits"), ("densest", "Dense if any")),
    is_prominent=True,
)
DENSEST = replace(POINTS, default="densest")
SPACING = Parameter("spacing", "Spacing, mm", "Between pseudo-landmarks.", 12.0, bounds=(5, 40))
SOURCE = Parameter(
    "source",
    "Source",
    "Whose points are used. By default, whoever covers most subjects, as people corrected them.",
    offers="sources",
)
FIT = Parameter(
    "fit",
    "Superimposition",
    "Partial and full Procrustes remove size, and differ little. The third keeps it.",
    "partial",
    (("partial", "Partial Procrustes"), ("full", "Full Procrustes"), ("size", "Keeping size")),
)
FEATURES = Parameter(
    "features",
    "Features",
    "What describes a face. Curvatures need a dense fit.",
    "coordinates",
    (
        ("coordinates", "Procrustes coordinates"),
        ("bookstein", "Bookstein coordinates"),
        ("distances", "Distances"),
        ("angles", "Angles"),
        ("areas", "Triangle areas"),
        ("curvatures", "Curvatures"),
    ),
)
BASE = Parameter("base", "Bookstein base", "Two landmarks, or three in 3D, with commas. By default, those far apart.")
SCANS = Parameter(
    "scans",
    "Scans",
    "A subject's scans always stay together in folds and permutations.",
    "first",
    (("first", "Each subject's first at rest"), ("all", "All")),
)
ADJUST = Parameter("adjust", "Adjust for", "Covariates whose linear effects are removed first.", (), offers="traits")
ADJUSTED = Parameter(
    "usual", "Centre, age and sex", "Adjust for those that are recorded.", "yes", (("yes", "Adjust"), ("no", "Leave"))
)
UNADJUSTED = replace(ADJUSTED, default="no")
COMPONENTS = Parameter(
    "components", "Components", "Principal components to keep; 0 for 95% of the variance.", 0, bounds=(0, 200)
)
FOLDS = Parameter("folds", "Folds", "For cross-validation.", 5, bounds=(2, 20))
GROUPS = Parameter("compare", "Groups", "By default group, diagnosis, sex or centre.", offers="factors")
COLOUR = Parameter("colour", "Colour by", "By default group, diagnosis, sex or centre.", offers="traits")
SPARSITY = Parameter(
    "keep", "Share kept", "Below 1, each axis uses only this share of the points or features.", 1.0, bounds=(0.001, 1)
)

SHAPE = (POINTS, SPACING, SOURCE, FIT)
DESCRIBED = (*SHAPE, FEATURES, BASE, ADJUST)
