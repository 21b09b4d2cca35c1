"""What each column of a table of subjects, visits, consent and covariates is to become."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facedb.errors import Refused
from facedb.intake.details import FIELDS, SPELLINGS
from facedb.intake.refusals import refusing
from facedb.models import Covariate, Purpose, Study
from facedb.models.subjects import CovariateType
from landmarking.formats import redcap
from landmarking.formats.landmark_table import IDENTIFIERS, SUBJECT_COLUMNS
from landmarking.formats.tables import MISSING, Problem, column_key
from landmarking.isolation import isolated

# target: (what a page calls it, the headings that suggest it)
TARGETS: dict[str, tuple[str, tuple[str, ...]]] = {
    "subject": ("Subject's pseudonym", ("subject", "pseudonym", "record_id", *SUBJECT_COLUMNS, "study_id")),
    "centre": ("Centre", IDENTIFIERS["centre"]),
    "sex": ("Sex", ("sex", "gender")),
    "ancestry": ("Ancestry", ("ancestry", "ethnicity")),
    "diagnosis": ("Diagnosis", ("diagnosis",)),
    "affected_side": ("Affected side", ("affected_side",)),
    "family": ("Family", FIELDS["family"][2]),
    "zygosity": ("Zygosity", ("zygosity",)),
    "visit": ("Visit's label", ("visit", "visit_label", "timepoint")),
    "date": ("Visit's date", (*FIELDS["date"][2], "date_of_visit")),
    "age_years": ("Age in years", (*FIELDS["age_years"][2], "age_at_visit")),
    "birth_date": (
        "Date of birth, for age only",
        ("date_of_birth", "birth_date", "birthdate", "dob"),
    ),
    **{
        f"consent_{each}": (f"Consent to {each}", (f"consent_{each}", f"consent_to_{each}", f"{each}_consent"))
        for each in Purpose.values
    },
    "consent": ("Consent, to the row's purpose", ()),
    "purpose": ("Purpose of the consent", ()),
    "withdrawn": ("Withdrawn from everything", ("withdrawn", "consent_withdrawn")),
}
NEW = {
    f"new:{kind}:{owner}": f"New covariate of the {owner}: {words}"
    for owner in ("subject", "visit")
    for kind, words in (("number", "a number"), ("text", "a category"))
}
ANSWERS = {
    **dict.fromkeys(("yes", "y", "1", "true", "checked"), "yes"),
    **dict.fromkeys(("no", "n", "0", "false"), "no"),
    **dict.fromkeys(("unchecked", "unticked"), "unticked"),  # REDCap says so of a form that nobody has opened, too
}
_CONSENT = ANSWERS | dict.fromkeys(("granted", "given", "consented"), "yes")
_CONSENT |= dict.fromkeys(("withdrawn", "refused", "declined"), "no")
# For the targets that take one of a few values, what each may be written as.
MEANINGS: dict[str, dict[str, str]] = {
    **SPELLINGS,
    **{target: _CONSENT for target in TARGETS if target.startswith("consent")},
    "withdrawn": ANSWERS | {"withdrawn": "yes"},
    "purpose": {purpose: purpose for purpose in Purpose.values},
}
STRUCTURE = (*redcap.EVENT, *redcap.INSTRUMENT, *redcap.INSTANCE)


@dataclass(frozen=True)
class Sheet:
    """A table as it was sent, with REDCap's codes and checkboxes made readable."""

    export: redcap.Export

    @classmethod
    def read(cls, name: str, data: bytes, dictionary: bytes | None = None) -> "Sheet":
        expect = {*STRUCTURE, *(key for _, keys in TARGETS.values() for key in keys)}
        with refusing(title := "The data dictionary"):
            fields = isolated(redcap.read_dictionary, title, dictionary) if dictionary else {}
        with refusing(name):
            return cls(isolated(redcap.read_export, name, data, fields, expect))

    @cached_property
    def keys(self) -> list[str]:
        """Of the columns that can be mapped."""
        return [key for key in self.export.table.columns if key not in STRUCTURE]

    def key(self, heading: str) -> str:
        if (key := heading if heading in self.keys else column_key(heading)) not in self.keys:
            raise Refused(f"{self.export.table.name} has no column {heading}.")
        return key

    def mapping(self, study: Study, chosen: Mapping[str, str]) -> dict[str, str]:
        """By column, a key of TARGETS or NEW, "covariate:NAME", or "" for one that is left out.

        chosen: by heading. "new" tells the covariate's type and owner from the table.
        """
        covariates = {each.name: f"covariate:{each.name}" for each in study.covariates.all()}
        given = {}
        for heading, target in chosen.items():
            key = self.key(heading)
            if target not in {"", "new", *TARGETS, *NEW, *covariates, *covariates.values()}:
                known = ", ".join([*TARGETS, *covariates, "new"])
                raise Refused(f"{heading} cannot be imported as '{target[:60]}'. Choose from: {known}.")
            if target.startswith("new") and target not in covariates:
                target = covariates.get(covariate_name(key), target)  # made by an earlier import
            given[key] = target if target in TARGETS else covariates.get(target, target)
        suggested = self._suggested(covariates)
        mapping = {key: given.get(key, suggested.get(key, "")) for key in self.keys}
        mapping |= {key: "" for key, target in suggested.items() if key not in given and target in given.values()}
        return {key: self._new(key, mapping) if target == "new" else target for key, target in mapping.items()}

    def _suggested(self, covariates: dict[str, str]) -> dict[str, str]:
        export, keys = self.export, self.keys
        if not keys:
            return {}
        found = {key: covariates[name] for key in keys if (name := covariate_name(key)) in covariates}
        is_other = any(keys[0] in headings for _, headings in TARGETS.values()) or keys[0] in {*found, *export.boxes}
        if redcap.is_export(export.table) and not is_other and not {"subject", "pseudonym", "record_id"} & set(keys):
            found[keys[0]] = "subject"
        labelled = {column_key(label): key for key, label in reversed(export.labels.items()) if key in keys}
        for key, (group, choice) in export.boxes.items():
            words = column_key(f"{group} {export.labels.get(group, '')}").split("_")
            purposes = [each for each in Purpose.values if each in column_key(choice).split("_")]
            if "consent" in words and len(purposes) == 1 and column_key(choice).split("_")[0] not in ("no", "not"):
                labelled[f"consent_{purposes[0]}"] = key
        for target, (_, headings) in TARGETS.items():
            columns = [*(key for key in headings if key in keys), *filter(None, map(labelled.get, headings))]
            # Of two columns with one heading, neither is more likely than the other.
            free = [key for key in columns if key not in found and f"{key}__2" not in keys]
            if free and target not in found.values():
                found[free[0]] = target
        if "purpose" in keys and (answer := next((key for key in ("consent", "granted") if key in keys), None)):
            found |= {"purpose": "purpose", answer: "consent"}
        return found

    def _new(self, key: str, mapping: dict[str, str]) -> str:
        """It is the visit's where some subject has two different values."""
        table, faults = self.export.table, list[Problem]()
        table.numbers(key, problems=faults)
        n_given = sum(text.casefold() not in MISSING for text in table.text(key))
        kind = CovariateType.NUMBER if 2 * len(faults) < n_given else CovariateType.TEXT
        subject = next((each for each, target in mapping.items() if target == "subject"), key)
        codes, texts = table.levels(key)
        is_given = np.array([text.casefold() not in MISSING for text in texts])[codes]
        pairs = np.unique([table.levels(subject)[0][is_given], codes[is_given]], axis=1)
        return f"new:{kind}:{'visit' if len(set(pairs[0])) < pairs.shape[1] else 'subject'}"


def covariate_name(key: str) -> str:
    return column_key(key)[:50]


def new_covariate(study: Study, key: str, target: str) -> Covariate:
    """Unsaved. target: a key of NEW."""
    _, kind, owner = target.split(":")
    return Covariate(study=study, name=covariate_name(key), type=kind, per_visit=owner == "visit")
