"""Getting in and out. Every way in ends in `admit`, so that none passes by the second factor."""

import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from axes.handlers.proxy import AxesProxyHandler
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, user_login_failed
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import BaseUserCreationForm, SetPasswordForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_http_methods

from facedb import audit
from facedb.access.roles import awaiting_second_factor
from facedb.actions import accounts, password_links, second_factor
from facedb.models import User
from facedb.views import idle
from facedb.views.pages import refusals_shown

BACKEND = "django.contrib.auth.backends.ModelBackend"
PASSWORD_RULE = "At least 12 characters, and not a common one."
SECONDS_FOR_CODE = 600


class FirstAccountForm(BaseUserCreationForm):
    class Meta:
        model = User
        fields = ("username",)
        help_texts = {"username": ""}


class CodeForm(forms.Form):
    code = forms.CharField(
        max_length=40, widget=forms.TextInput({"autocomplete": "one-time-code", "autocapitalize": "none"})
    )


class ForgottenForm(forms.Form):
    name = forms.CharField(max_length=254, label="User name or email address")


def plain(form: forms.BaseForm) -> forms.BaseForm:
    """Django explains its password rules in HTML and at length."""
    for name, field in form.fields.items():
        field.help_text = PASSWORD_RULE if name.endswith("password1") else ""
    return form


def _record_failure(request: HttpRequest, user: User, what: str) -> None:
    is_locked = getattr(request, "axes_locked_out", False)
    audit.record("account.locked_out" if is_locked else "account.sign_in_failed", user, by=None, reason=what)


def passes(request: HttpRequest, user: User, what: str, is_right: Callable[[], bool]) -> bool:
    """Try a password or a code, under the same lockout as the sign-in page."""
    credentials = {"username": user.username}
    if AxesProxyHandler.is_allowed(request, credentials) and is_right():
        return True
    user_login_failed.send(__name__, credentials=credentials, request=request)
    _record_failure(request, user, what)
    return False


def code_passes(request: HttpRequest, user: User, form: CodeForm) -> bool:
    if not form.is_valid():
        return False
    if passes(request, user, "code", lambda: second_factor.use_code(user, form.cleaned_data["code"])):
        return True
    form.add_error("code", "That code is wrong, or has been used. Wait for the app's next one.")
    return False


def admit(request: HttpRequest, user: User, way: str, destination: str = "") -> HttpResponse:
    """The user has passed the first factor, by `way`."""
    if not user.has_second_factor:
        return _sign_in(request, user, way, destination)
    request.session.flush()
    ends_at = time.time() + SECONDS_FOR_CODE
    request.session["halfway"] = [str(user.pk), user.get_session_auth_hash(), way, destination, ends_at]
    return redirect("sign-in-code")


def _sign_in(request: HttpRequest, user: User, way: str, destination: str) -> HttpResponse:
    request.session.flush()
    request.session.clear_expired()
    login(request, user, BACKEND)
    idle.renew(request)
    audit.record("account.signed_in", user, by=user, reason=way)
    return redirect("second-factor" if awaiting_second_factor(user).exists() else destination or "home")


class SignIn(auth.LoginView):
    template_name = "accounts/sign_in.html"
    http_method_names = ["get", "head", "post"]

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = {"is_empty": not User.objects.exists(), "provider": settings.OIDC_NAME}
        return super().get_context_data(**kwargs) | context

    def form_valid(self, form: Any) -> HttpResponse:
        return admit(self.request, form.get_user(), "password", self.get_success_url())

    def form_invalid(self, form: Any) -> HttpResponse:
        # A name without an account may be a password in the wrong box, and is not kept. Its failure is recorded all
        # the same, or the answer would come sooner.
        user = User.objects.filter(username=form.cleaned_data.get("username", "")).first()
        _record_failure(self.request, user or User(pk=UUID(int=0)), "password" if user else "unknown user name")
        return super().form_invalid(form)


class SignOut(auth.LogoutView):
    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        audit.record("account.signed_out", request.user, by=request.user)
        return super().post(request, *args, **kwargs)


@login_not_required
@require_http_methods(["GET", "POST"])
def code(request: HttpRequest) -> HttpResponse:
    user_id, ways_in, way, destination, ends_at = request.session.get("halfway", [None, "", "", "", 0])
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if not user or time.time() > ends_at or user.get_session_auth_hash() != ways_in:
        return redirect("sign-in")
    form, codes_before = CodeForm(request.POST or None), user.recovery_codes
    form.fields["code"].widget.attrs["autofocus"] = True
    if not code_passes(request, user, form):
        return render(request, "accounts/code.html", {"form": form})
    if user.recovery_codes != codes_before:
        n_left = len(user.recovery_codes.split())
        messages.warning(request, f"Recovery codes left: {n_left}. If your phone is lost, turn this off and on again.")
        destination = reverse("second-factor")
    return _sign_in(request, user, f"{way} and code", destination)


@login_not_required
@require_http_methods(["GET", "POST"])
def forgotten(request: HttpRequest) -> HttpResponse:
    form = ForgottenForm(request.POST or None)
    if is_asked := settings.SENDS_MAIL and form.is_valid():
        password_links.ask_for_reset(form.cleaned_data["name"])
    context = {"form": form, "is_asked": is_asked, "sends_mail": settings.SENDS_MAIL}
    return render(request, "accounts/forgotten.html", context)


@login_not_required
@require_http_methods(["GET", "POST"])
def password_link(request: HttpRequest, key: str) -> HttpResponse:
    link = password_links.read(key)
    form = link and plain(SetPasswordForm(link.user, request.POST or None))
    if form and form.is_valid():
        with refusals_shown(form):
            return admit(request, password_links.follow(key, password=form.cleaned_data["new_password1"]), "link")
    return render(request, "accounts/password_link.html", {"form": form, "key": key, "provider": settings.OIDC_NAME})


@login_not_required
@require_http_methods(["GET", "POST"])
def first_account(request: HttpRequest, key: str) -> HttpResponse:
    if User.objects.exists() or not constant_time_compare(key, accounts.setup_key()):
        raise Http404
    form = plain(FirstAccountForm(request.POST or None))
    if form.is_valid():
        with refusals_shown(form):
            user = accounts.create_first_account(form.cleaned_data["username"], form.cleaned_data["password1"])
            return admit(request, user, "password", reverse("study-new"))
    return render(request, "accounts/first.html", {"form": form})
