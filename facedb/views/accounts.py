"""Getting in, and one's own account."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth import views as auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import BaseUserCreationForm, PasswordChangeForm
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_http_methods, require_POST

from facedb.actions import accounts
from facedb.models import User
from facedb.views.pages import Request, refusals_shown

BACKEND = "django.contrib.auth.backends.ModelBackend"
PASSWORD_RULE = "At least 12 characters, and not a common one."


class FirstAccountForm(BaseUserCreationForm):
    class Meta:
        model = User
        fields = ("username",)
        help_texts = {"username": ""}


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, label="What it is for")
    n_days = forms.IntegerField(min_value=1, max_value=366, initial=90, label="Days until it expires")


def _plain(form: forms.BaseForm) -> forms.BaseForm:
    """Django explains its password rules in HTML and at length."""
    for name, field in form.fields.items():
        field.help_text = PASSWORD_RULE if name.endswith("password1") else ""
    return form


class SignIn(auth.LoginView):
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {"is_empty": not User.objects.exists()}


class Invitation(auth.PasswordResetConfirmView):
    template_name = "accounts/invitation.html"

    def get_form(self, form_class: Any = None) -> Any:
        return _plain(super().get_form(form_class))

    def form_valid(self, form: Any) -> HttpResponse:
        accounts.set_password(form.user, form.cleaned_data["new_password1"])
        login(self.request, form.user, BACKEND)
        return redirect("home")


@login_not_required
@require_http_methods(["GET", "POST"])
def first_account(request: Request, key: str) -> HttpResponse:
    if User.objects.exists() or not constant_time_compare(key, accounts.setup_key()):
        raise Http404
    form = _plain(FirstAccountForm(request.POST or None))
    if form.is_valid():
        with refusals_shown(form):
            user = accounts.create_first_account(form.cleaned_data["username"], form.cleaned_data["password1"])
            login(request, user, BACKEND)
            return redirect("study-new")
    return render(request, "accounts/first.html", {"form": form})


@require_http_methods(["GET", "POST"])
def account(request: Request) -> HttpResponse:
    user, secret = request.user, None
    password_form = _plain(PasswordChangeForm(user, request.POST if "old_password" in request.POST else None))
    password_form.fields["old_password"].widget.attrs.pop("autofocus")
    token_form = TokenForm(request.POST if "name" in request.POST else None)
    if password_form.is_valid():
        accounts.set_password(user, password_form.cleaned_data["new_password1"])
        update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed.")
        return redirect("account")
    if token_form.is_valid():
        secret, token_form = accounts.create_token(**token_form.cleaned_data, by=user), TokenForm()
    context = {"password_form": password_form, "token_form": token_form, "secret": secret}
    return render(request, "accounts/account.html", context | {"tokens": user.tokens.order_by("created_at")})


@require_POST
def revoke_token(request: Request, token_id: str) -> HttpResponse:
    accounts.revoke_token(get_object_or_404(request.user.tokens, pk=token_id), by=request.user)
    messages.success(request, "The token no longer works.")
    return redirect("account")
