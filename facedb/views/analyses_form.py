"""A dashboard's controls, made from its analysis's parameters. The address holds their state."""

from typing import Any

from django import forms
from django.http import QueryDict

from analytics.analysis import FILTERS, Analysis, Parameter
from analytics.errors import BadParameter
from facedb import access
from facedb.access.datasets import visible_datasets
from facedb.models import ScanKind, Study, Track, User
from facedb.queries.analyses import Question, default_kind, on_dataset
from facedb.views.pages import centre_field

# These are in view if they bear on the page's first answer. The rest are folded away until one of them is set.
PROMINENT = (
    *("dataset", "centre", "kind", "track", "source", "reference", "visit", "subgroup"),
    *("margin", "variable", "icc", "width", "compare", "sides", "direction"),
)
# What carries over from one dashboard to the next.
SHARED = ("dataset", "centre", "kind", "track", "unit", *(parameter.name for parameter in FILTERS))


class ListInput(forms.TextInput):
    """The address holds each value by itself."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        return ", ".join(data.getlist(name))


class ParameterField(forms.Field):
    """Checked by its parameter, not against the choices on offer: those come from an earlier run, if there is one."""

    def __init__(self, parameter: Parameter, *, is_prominent: bool) -> None:
        widget: forms.Widget = forms.TextInput({"size": max(10, len(parameter.blank))})
        if parameter.is_typed_list:
            widget = ListInput()
        elif parameter.default == ():
            widget = forms.CheckboxSelectMultiple()
        elif parameter.choices or parameter.offers:
            widget = forms.Select(choices=parameter.choices)
        super().__init__(required=False, label=parameter.label, widget=widget)
        if parameter.blank and not parameter.offers:
            self.widget.attrs["placeholder"] = parameter.blank
        if is_prominent:
            self.widget.attrs["title"] = parameter.help
        else:
            self.help_text = parameter.help
        self.parameter = parameter

    def to_python(self, value: Any) -> Any:
        try:
            return self.parameter.parse(value)
        except BadParameter as error:
            raise forms.ValidationError(str(error)) from error


class AnalysisForm(forms.Form):
    def __init__(self, query: QueryDict, analysis: Analysis, study: Study, user: User) -> None:
        self.query, data = query, query.copy()
        for parameter in analysis.parameters:
            if parameter.default not in ("", ()) and not data.get(parameter.name):
                data[parameter.name] = parameter.text(parameter.default)
        self.analysis, self.study, self.kind = analysis, study, default_kind(study)
        if analysis.scans:
            self.kind = data["kind"] = analysis.scans[0]
        data["kind"] = data.get("kind") or self.kind
        super().__init__(data)
        self.centres = access.data_centres(user).filter(study=study)
        if analysis.takes != "nothing":
            datasets = visible_datasets(user).filter(study=study).defer("provenance")
            if data.get("dataset") or datasets.exists():
                self.fields["dataset"] = forms.ModelChoiceField(
                    datasets, required=False, empty_label="Live data", label="Data"
                )
            # A dataset has its own centres and kind of scan.
            frozen = next((each for each in datasets if str(each.pk) == data.get("dataset")), None)
            if frozen:
                data["kind"] = frozen.scan_kind
            else:
                self.fields["centre"] = centre_field(self.centres, study, required=False)
            in_use = set(study.protocol_versions.values_list("scan_kind", flat=True))
            is_settled = frozen or analysis.scans
            if len(in_use) > 1 and not is_settled:
                kinds = [choice for choice in ScanKind.choices if choice[0] in in_use]
                self.fields["kind"] = forms.ChoiceField(choices=kinds, label="Kind of scan")
            if not is_settled and study.protocol_versions.filter(scan_kind=data["kind"]).exclude(track="").exists():
                tracks = [("", "Profile"), *((value, label.capitalize()) for value, label in Track.choices)]
                self.fields["track"] = forms.ChoiceField(choices=tracks, required=False, label="Landmarks")
            if data["kind"] != ScanKind.MESH:
                units = [("", "What most scans have"), ("mm", "Millimetres"), ("px", "Pixels")]
                help_text = "Millimetres take only the scans that have a scale. The two are never pooled."
                self.fields["unit"] = forms.ChoiceField(choices=units, required=False, help_text=help_text)
        if analysis.takes in ("expression_sets", "grades"):  # these settle their own kind of scan, and their unit
            self.fields = {name: field for name, field in self.fields.items() if name not in ("kind", "unit")}
        later = {each.name for each in analysis.parameters if each not in (*analysis.parts[0].parameters, *FILTERS)}
        if len(self.centres) == 1:  # there is nothing to choose
            later.add("centre")
        own = [each.name for each in analysis.parameters if each.is_prominent]
        self.in_view = list(dict.fromkeys([*own, *(name for name in PROMINENT if name not in later)]))
        for parameter in analysis.parameters:
            self.fields[parameter.name] = ParameterField(parameter, is_prominent=parameter.name in self.in_view)

    def question(self) -> Question:
        chosen = self.cleaned_data
        parameters = self.analysis.changed({each.name: chosen[each.name] for each in self.analysis.parameters})
        if chosen.get("dataset"):
            return on_dataset(chosen["dataset"], self.analysis, chosen.get("unit", ""), parameters)
        return Question(
            self.study,
            self.analysis,
            [chosen["centre"]] if chosen.get("centre") else list(self.centres),
            chosen.get("kind") or self.kind,
            chosen.get("unit", ""),
            parameters,
            track=self.analysis.scans[1] if self.analysis.scans else chosen.get("track", ""),
        )

    def state(self) -> QueryDict:
        """Return the shortest query that gives the same page."""
        state, question, centre = QueryDict(mutable=True), self.question(), self.cleaned_data.get("centre")
        kind = question.scan_kind if question.scan_kind != self.kind and not question.dataset else ""
        scope = {"dataset": question.dataset and question.dataset.pk, "centre": centre and centre.pk, "kind": kind}
        for name, value in (scope | {"track": self.cleaned_data.get("track"), "unit": question.unit}).items():
            if value:
                state[name] = str(value)
        for parameter in self.analysis.parameters:
            if (changed := question.parameters.get(parameter.name)) is not None:
                state.setlist(parameter.name, changed if parameter.default == () else [parameter.text(changed)])
        return state

    def offer(self, offers: dict[str, list[tuple[str, str]]]) -> None:
        """Fill in the choices that depend on the data, and drop the controls that would have none."""
        for parameter in self.analysis.parameters:
            if parameter.offers:
                asked = {value: value for value in self.query.getlist(parameter.name) if value}
                choices = asked | dict(offers.get(parameter.offers, []))
                words = parameter.blank or ("All" if parameter in FILTERS else "Default")
                blank = {} if parameter.default == () else {"": words}
                self.fields[parameter.name].widget.choices = list((blank | choices).items())
                if not choices:
                    del self.fields[parameter.name]

    @property
    def prominent(self) -> list[forms.BoundField]:
        return [self[name] for name in self.in_view if name in self.fields]

    @property
    def folded(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.in_view]

    @property
    def is_unfolded(self) -> bool:
        return not self.is_valid() or any(name not in self.in_view for name in self.query)
