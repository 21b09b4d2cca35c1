from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST

from facedb import access
from facedb.access.accounts import recoverable_accounts
from facedb.actions import password_links, second_factor, studies
from facedb.models import Membership, Role, Study, User
from facedb.views.pages import Request, absolute, refusals_shown, study_or_404, study_page


class EndForm(forms.Form):
    ends_on = forms.DateField(
        required=False, label="Last day, if any", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d")
    )


class InvitationForm(forms.Form):
    email = forms.EmailField(max_length=254, required=False, label="Email the invitation to")

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        if not settings.SENDS_MAIL:
            del self.fields["email"]


class MemberForm(InvitationForm, EndForm):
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
        self.order_fields(["username", "account", "role", "centre", "ends_on"])


def _issue_link(request: Request, member: Membership, address: str) -> dict[str, Any]:
    """What the page needs to show a link that is to be handed over."""
    issued = password_links.issue(member, address, by=request.user)
    if issued.mailed_to:
        messages.success(request, f"A link for {member.user} was sent to {issued.mailed_to}.")
        return {}
    if address:
        messages.warning(request, "The mail server did not take the invitation.")
    return {"link": absolute(request, issued.path), "linked": member.user}


@require_http_methods(["GET", "POST"])
def member_list(request: Request, study_id: UUID) -> HttpResponse:
    by, study = request.user, study_or_404(request, study_id, Role.COORDINATOR)
    form, link = MemberForm(request.POST or None, study, by), {}
    if form.is_valid():
        with refusals_shown(form):
            is_new, address = form.cleaned_data.pop("account") == "new", form.cleaned_data.pop("email", "")
            member = studies.add_member(study, **form.cleaned_data, new_account=is_new, by=by)
            messages.success(request, f"{member.user} is added.")
            if not (is_new and (link := _issue_link(request, member, address))):
                return redirect("members", study.pk)
            form = MemberForm(None, study, by)
    members = access.visible_memberships(by).filter(study=study).select_related("user", "centre")
    context = {"form": form, "members": members.order_by("user__username", "role", "centre__name")}
    return study_page(request, study, "studies/members.html", context | link)


@require_http_methods(["GET", "POST"])
def detail(request: Request, membership_id: UUID) -> HttpResponse:
    by, part, link = request.user, request.POST.get("part"), {}
    member = get_object_or_404(access.visible_memberships(by), pk=membership_id)
    end_form = EndForm(request.POST if part == "end" else None, initial={"ends_on": member.ends_on})
    link_form = InvitationForm(request.POST if part == "link" else None)
    with refusals_shown(request):
        if end_form.is_valid():
            studies.set_end(member, end_form.cleaned_data["ends_on"], by=by)
            messages.success(request, "Saved.")
            return _back(request, member)
        if link_form.is_valid():
            link = _issue_link(request, member, link_form.cleaned_data.get("email", ""))
        if part == "second_factor":
            second_factor.reset(member, by=by)
            messages.success(request, f"{member.user} can now sign in without a code, and set up a new phone.")
    context = {"member": member, "end_form": end_form, "link_form": link_form, "sends_mail": settings.SENDS_MAIL}
    is_recoverable = recoverable_accounts(by).filter(pk=member.user_id).exists()
    return study_page(request, member.study, "studies/member.html", context | link | {"is_recoverable": is_recoverable})


@require_POST
def remove(request: Request, membership_id: UUID) -> HttpResponse:
    member = get_object_or_404(access.visible_memberships(request.user), pk=membership_id)
    with refusals_shown(request):
        studies.remove_member(member, by=request.user)
        messages.success(request, f"{member.user} no longer has that role.")
    return _back(request, member)


def _back(request: Request, member: Membership) -> HttpResponse:
    stays = Role.COORDINATOR in access.roles_in(request.user, member.study)
    return redirect("members", member.study_id) if stays else redirect("home")


@require_POST
def second_factor_rule(request: Request, study_id: UUID) -> HttpResponse:
    study = get_object_or_404(access.led_studies(request.user), pk=study_id)
    with refusals_shown(request):
        second_factor.set_rule(study, "required" in request.POST, by=request.user)
    return redirect("members", study.pk)
