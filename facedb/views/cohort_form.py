"""The cohort builder's controls. The address holds their state, so a cohort can be bookmarked."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict

from facedb import access
from facedb.access.datasets import visible_datasets
from facedb.exports.flow_diagram import query_of
from facedb.models import Dataset, Purpose, ScanKind, SourceKind, Study, User
from facedb.queries.analyses import default_kind
from facedb.queries.cohort_criteria import SPLITS, Criteria, Splitting
from facedb.queries.cohort_flow import in_words_of
from facedb.queries.protocols import protocols_in_force
from facedb.queries.records import DETAILS

IS, LEAST, GREATEST = "is.", "least.", "greatest."
UNKNOWN = "(unknown)"
SWITCHES = {
    "mean": "Average the annotators into one placement a scan",
    "complete": "Only placements with every landmark",
    "first_scan": "Only each subject's first scan",
}


class Ticks(forms.MultipleChoiceField):
    """What may be ticked is known only once the data are read, and the query then refuses what it does not have."""

    widget = forms.CheckboxSelectMultiple

    def __init__(self, label: str, choices: Any = ()) -> None:
        super().__init__(label=label[:1].upper() + label[1:], choices=choices, required=False)

    def valid_value(self, value: str) -> bool:
        return True


class SourceTicks(forms.ModelMultipleChoiceField):
    def label_from_instance(self, source: Any) -> str:
        kinds = {"model": "a model", "tool": "a tool", "consensus": "the adjudicated set"}
        return f"{source.name}: {kinds[source.kind]}" if source.kind in kinds else source.name


class CohortForm(forms.Form):
    def __init__(self, query: QueryDict, study: Study, user: User) -> None:
        versions = protocols_in_force(study)
        protocols = {f"{v.scan_kind} {v.track}".strip(): f"{ScanKind(v.scan_kind).label}: {v.name}" for v in versions}
        for version in study.protocol_versions.order_by("-created_at"):
            protocols[f"{version.scan_kind}  {version.pk}"] = f"{ScanKind(version.scan_kind).label}: only {version}"
        data = query.copy()
        data.setdefault("protocol", kind if (kind := default_kind(study)) in protocols else next(iter(protocols), ""))
        super().__init__(data)
        ticks: dict[str, Any] = {"required": False, "widget": forms.CheckboxSelectMultiple}
        self.fields["protocol"] = forms.ChoiceField(choices=protocols, label="Scans and protocol")
        centres = access.data_centres(user).filter(study=study)
        self.fields["centre"] = forms.ModelMultipleChoiceField(centres, label="Centres", **ticks)
        sources = access.visible_sources(user).filter(study=study)
        self.fields["source"] = by = SourceTicks(sources, label="Points by", **ticks)
        by.widget.choices = [(each.pk, by.label_from_instance(each)) for each in sources]  # read once, not at each use
        if "source_kind" in query:
            self.fields["source_kind"] = Ticks("Points by any", SourceKind.choices)
        for name, label in SWITCHES.items():
            self.fields[name] = forms.BooleanField(required=False, label=label)
        self.fields["consent"] = Ticks("Consent also to", Purpose.choices[1:])
        self.fixed = list(self.fields)
        for key in query:
            prefix, _, name = key.partition(".")
            if f"{prefix}." == IS:
                self.fields[key] = Ticks(in_words_of(name), [(value, value) for value in query.getlist(key)])
            elif f"{prefix}." in (LEAST, GREATEST):
                self._add_range(name)

    def _add_range(self, name: str) -> None:
        for prefix, word in ((LEAST, "from"), (GREATEST, "to")):
            widget = forms.NumberInput({"placeholder": word, "aria-label": f"{in_words_of(name)} {word}"})
            self.fields[prefix + name] = forms.FloatField(required=False, label=in_words_of(name), widget=widget)

    def criteria(self) -> Criteria:
        chosen = self.cleaned_data
        kind, track, version = (*chosen["protocol"].split(" "), "", "")[:3]
        numbers = [key.removeprefix(LEAST) for key in chosen if key.startswith(LEAST)]
        ranges = {name: (chosen[LEAST + name], chosen[GREATEST + name]) for name in numbers}
        return Criteria(
            kind=kind,
            track=track,
            protocol_version=version,
            centres=[str(each.pk) for each in chosen["centre"]],
            consent=chosen["consent"],
            where={
                key.removeprefix(IS): ["" if value == UNKNOWN else value for value in values]
                for key, values in chosen.items()
                if key.startswith(IS)
            },
            ranges={name: ends for name, ends in ranges.items() if ends != (None, None)},
            sources=[str(each.pk) for each in chosen["source"]],
            source_kinds=chosen.get("source_kind", []),
            **{name: chosen[name] for name in SWITCHES},
        )

    def offer(self, variables: dict[str, dict[str, Any]]) -> None:
        """Add a control for each variable that `cohort_summary.offered` gives."""
        for key, variable in variables.items():
            if variable["is_number"]:
                self._add_range(key)
            elif variable["levels"]:
                counts = {level or UNKNOWN: n for level, n in variable["levels"].items()}
                asked = {value: value for value in self.data.getlist(IS + key)}  # type: ignore[attr-defined]
                levels = asked | {
                    level: f"{level.strip('()') if level == UNKNOWN else level} ({n:,})" for level, n in counts.items()
                }
                self.fields[IS + key] = Ticks(in_words_of(key), sorted(levels.items()))

    @property
    def main(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fixed[1:] if name != "source" or len(self[name])]

    @property
    def categories(self) -> list[forms.BoundField]:
        usual = [IS + name for name in DETAILS if IS + name in self.fields]
        return [self[name] for name in dict.fromkeys([*usual, *sorted(self.fields)]) if name.startswith(IS)]

    @property
    def ranges(self) -> list[tuple[forms.BoundField, forms.BoundField]]:
        names = sorted(name.removeprefix(LEAST) for name in self.fields if name.startswith(LEAST))
        return [(self[LEAST + name], self[GREATEST + name]) for name in names]


class FreezeForm(forms.Form):
    name = forms.CharField(
        max_length=200, label="Name", widget=forms.TextInput({"placeholder": "Such as: Main analysis"})
    )
    train = forms.FloatField(min_value=0, max_value=100, label="Training, %")
    validation = forms.FloatField(min_value=0, max_value=100, label="Validation, %")
    test = forms.FloatField(min_value=0, max_value=100, label="Test, %")
    seed = forms.IntegerField(min_value=0)
    stratify = Ticks("Balance by")

    def __init__(self, data: QueryDict | None, query: QueryDict, study: Study, user: User) -> None:
        usual = Splitting()
        initial: dict[str, Any] = dict(zip(SPLITS, usual.shares, strict=True)) | {"seed": usual.seed}
        initial |= {key: query[key] for key in (*initial, "like") if key in query}
        super().__init__(data, initial=initial | {"stratify": query.getlist("stratify") or list(usual.stratify)})
        if earlier := visible_datasets(user).filter(study=study).defer("provenance"):
            self.fields["like"] = forms.ModelChoiceField(
                earlier, required=False, empty_label="None: deal everyone afresh", label="Keep the splits of"
            )

    def offer(self, variables: dict[str, dict[str, Any]]) -> None:
        of_scans = ("expression", "quality", "scale_basis", "visit")
        names = [name for name, variable in variables.items() if variable["can_balance"] and name not in of_scans]
        names = list(dict.fromkeys([*self.initial["stratify"], *names]))
        self.fields["stratify"].choices = [(name, in_words_of(name)) for name in names]  # type: ignore[attr-defined]

    def splitting(self) -> Splitting:
        chosen = self.cleaned_data
        like = str(chosen["like"].pk) if chosen.get("like") else ""
        return Splitting([chosen[name] for name in SPLITS], chosen["stratify"], chosen["seed"], like)


def builder_query(dataset: Dataset) -> str:
    """Return the address's end that opens the builder on a dataset's own criteria, and keeps its splits."""
    own, splitting = Criteria(**dataset.query), Splitting(**dataset.splitting)
    protocol = f"{own.kind}  {own.protocol_version}" if own.protocol_version else f"{own.kind} {own.track}".strip()
    query: dict[str, Any] = {"protocol": protocol, "centre": own.centres, "consent": own.consent, "source": own.sources}
    query |= {"source_kind": own.source_kinds} | {name: "on" for name in SWITCHES if getattr(own, name)}
    where = query_of(dataset)["where"]
    query |= {IS + name: [value or UNKNOWN for value in values] for name, values in where.items()}
    for name, ends in own.ranges.items():
        query |= {prefix + name: end for prefix, end in zip((LEAST, GREATEST), ends, strict=True) if end is not None}
    query |= {name: f"{share:g}" for name, share in zip(SPLITS, splitting.shares, strict=True)}
    return urlencode(query | {"stratify": splitting.stratify, "seed": splitting.seed, "like": dataset.pk}, doseq=True)
