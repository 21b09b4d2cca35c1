from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST

from facedb import access
from facedb.actions import accounts, studies
from facedb.models import Role, Study, User
from facedb.views.pages import Request, refusals_shown, study_or_404, study_page


class MemberForm(forms.Form):
    username = forms.CharField(max_length=150, label="User name")
    account = forms.ChoiceField(choices={"new": "New account", "existing": "Existing account"})
    role = forms.ChoiceField(choices=Role, initial=Role.ANNOTATOR)

    def __init__(self, data: Any, study: Study, user: User) -> None:
        super().__init__(data)
        centres = access.managed_centres(user).filter(study=study)
        leads = access.led_studies(user).filter(pk=study.pk).exists()
        self.fields["centre"] = forms.ModelChoiceField(
            centres, required=not leads, empty_label="All centres" if leads else None, initial=centres.first()
        )


@require_http_methods(["GET", "POST"])
def member_list(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    form = MemberForm(request.POST or None, study, by)
    if form.is_valid():
        with refusals_shown(form):
            is_new = form.cleaned_data.pop("account") == "new"
            member = studies.add_member(study, **form.cleaned_data, new_account=is_new, by=by)
            next_step = " Send them the invitation link in their row." if is_new else ""
            messages.success(request, f"{member.user} is added.{next_step}")
            return redirect("members", study.pk)
    members = access.visible_memberships(by).filter(study=study).select_related("user", "centre")
    rows = []
    for member in members.order_by("user__username", "role", "centre__name"):
        path = accounts.invitation_path(member, by=by)
        rows.append((member, path and request.build_absolute_uri(path)))
    return study_page(request, study, "studies/members.html", {"form": form, "rows": rows})


@require_POST
def remove(request: Request, membership_id: UUID) -> HttpResponse:
    member = get_object_or_404(access.visible_memberships(request.user), pk=membership_id)
    with refusals_shown(request):
        studies.remove_member(member, by=request.user)
        messages.success(request, f"{member.user} no longer has that role.")
    stays = Role.COORDINATOR in access.roles_in(request.user, member.study)
    return redirect("members", member.study_id) if stays else redirect("home")
