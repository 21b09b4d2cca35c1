"""The forms of the sessions' pages. Every choice starts from an access rule."""

from collections import defaultdict
from typing import Any

from django import forms
from django.db.models import Q, QuerySet

from analytics.grading import SCALES
from facedb import access
from facedb.access import sessions as session_access
from facedb.access.roles import unended
from facedb.actions.sessions_planning import Selection
from facedb.models import Centre, Role, SourceKind, Study, User
from facedb.models.sessions import AnnotationSession, Mode, Qualification
from facedb.queries.protocols import current_protocol


def _ticks(rows: Any, **options: Any) -> forms.ModelMultipleChoiceField:
    return forms.ModelMultipleChoiceField(rows, widget=forms.CheckboxSelectMultiple, **options)


def _who_is(staff: QuerySet[User], centres: QuerySet[Centre], study: Study) -> str:
    """Where the annotators work, and which have qualified."""
    held = study.memberships.filter(unended(), Q(centre__in=centres) | Q(centre=None), role=Role.ANNOTATOR)
    groups = defaultdict(list)
    for centre, name in sorted(held.filter(user__in=staff).values_list("centre__name", "user__username"), key=str):
        groups[f"At {centre or 'all centres'}"].append(name)
    passed = Qualification.objects.filter(passed=True, session__study=study).values("annotator")
    groups["Passed a qualification"] = [user.username for user in staff.filter(pk__in=passed)] or ["nobody"]
    return "\n".join(f"{label}: {', '.join(names)}." for label, names in groups.items())


class SessionForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Annotators see it, so it should not hint at a diagnosis.")
    mode = forms.ChoiceField(
        label="Kind of work",
        initial=Mode.BLIND,
        widget=forms.RadioSelect,
        choices=[
            (Mode.BLIND, "Blind: annotators see no other points until you close the session"),
            (Mode.ASSISTED, "Model-assisted: they correct the model's points, which is faster but not independent"),
            (Mode.QUALIFICATION, "Qualification: everyone does every scan, and sees their error after each"),
            (Mode.RATING, "Rating: they give clinical grades instead of points, and are blind until you close it"),
        ],
    )
    rating_scales = forms.MultipleChoiceField(
        label="Scales",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        choices=[(key, scale.label) for key, scale in SCALES.items()],
        help_text="Symmetry grades each scan. The others grade a visit from all its frontal photographs and clips.",
    )
    visit = forms.CharField(required=False, help_text="A visit's label. Empty: all visits.")
    subjects = forms.CharField(
        required=False, widget=forms.Textarea({"rows": 2}), help_text="Pseudonyms, one on each line. Empty: all."
    )
    sample_size = forms.IntegerField(
        label="Random sample of", required=False, min_value=1, help_text="Scans. Empty: all."
    )
    doubted_only = forms.BooleanField(label="Only scans that the model doubted or failed on", required=False)
    new_only = forms.BooleanField(label="Only scans that are in no other session of this kind", required=False)
    qualified_only = forms.BooleanField(label="Insist that they have passed a qualification", required=False)
    n_annotators = forms.IntegerField(label="Annotators for each scan", initial=2, min_value=1, max_value=50)
    repeat_percent = forms.FloatField(
        label="Hidden repeats (%)", initial=20, min_value=0, max_value=100, help_text="Of each annotator's scans."
    )
    repeat_gap_days = forms.IntegerField(
        label="Least gap before a repeat (days)", initial=14, min_value=0, max_value=3650
    )
    tolerance_mm = forms.FloatField(
        label="Tolerance (mm)",
        initial=3,
        min_value=0.1,
        max_value=100,
        help_text="Points further apart are adjudicated. In a qualification, the highest mean error that passes.",
    )
    random_order = forms.BooleanField(label="Give each annotator a random order", initial=True, required=False)

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        centres = access.managed_centres(user).filter(study=study)
        self.fields["protocol_version"] = forms.ModelChoiceField(
            study.protocol_versions.order_by("-created_at"),
            label="Protocol",
            initial=current_protocol(study),
            empty_label=None,
        )
        self.fields["centres"] = _ticks(centres, initial=centres)
        # The review queue names its scans in the address.
        self.fields["scans"] = forms.ModelMultipleChoiceField(
            access.managed_scans(user), required=False, widget=forms.MultipleHiddenInput
        )
        staff = session_access.staff_at(centres, Role.ANNOTATOR)
        self.fields["annotators"] = _ticks(staff, help_text=_who_is(staff, centres, study))
        self.fields["reference"] = forms.ModelChoiceField(
            access.visible_sources(user).filter(study=study).exclude(kind=SourceKind.TRANSFER),
            label="Answers from",
            empty_label="Choose…",
            required=False,
            help_text="Whose points the annotators are marked against.",
        )

    def arguments(self) -> dict[str, Any]:
        """As `open_session` takes them."""
        data = dict(self.cleaned_data)
        subjects = [line.strip() for line in data.pop("subjects").splitlines() if line.strip()]
        chosen = {name: data.pop(name) for name in ("centres", "visit", "sample_size", "doubted_only", "new_only")}
        chosen["scans"] = [scan.pk for scan in data.pop("scans")]
        share = data.pop("repeat_percent") / 100
        return data | {"selection": Selection(subjects=subjects, **chosen), "repeat_share": share}


class ReassignForm(forms.Form):
    def __init__(self, data: Any, session: AnnotationSession, user: User) -> None:
        super().__init__(data)
        waiting = session_access.counted_assignments(user).filter(case__session=session, submitted_at=None)
        leavers = User.objects.filter(pk__in=waiting.values("annotator")).order_by("username")
        centres = access.managed_centres(user).filter(annotation_sessions=session)
        self.fields["annotator"] = forms.ModelChoiceField(leavers, label="Take the open work of", empty_label="Choose…")
        self.fields["to"] = _ticks(session_access.staff_at(centres, Role.ANNOTATOR), label="Share it among")


class DisputeForm(forms.Form):
    def __init__(self, data: Any, session: AnnotationSession, user: User) -> None:
        super().__init__(data)
        names = [(name, name) for name in session.protocol_version.protocol.names]
        centres = access.managed_centres(user).filter(annotation_sessions=session)
        self.fields["landmarks"] = forms.MultipleChoiceField(
            choices=names, widget=forms.CheckboxSelectMultiple({"class": "in-rows"})
        )
        self.fields["centre"] = forms.ModelChoiceField(centres, required=False, empty_label="All")


class AdjudicatorForm(forms.Form):
    def __init__(self, data: Any, session: AnnotationSession, user: User) -> None:
        super().__init__(data)
        centres = access.managed_centres(user).filter(annotation_sessions=session)
        staff = session_access.staff_at(centres, Role.ANNOTATOR, Role.COORDINATOR)
        self.fields["adjudicator"] = forms.ModelChoiceField(staff, required=False, empty_label="Me")


class ReopenForm(forms.Form):
    reason = forms.CharField(label="Reason", max_length=500)
