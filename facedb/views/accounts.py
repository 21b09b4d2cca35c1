"""One's own account."""

from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from facedb import limits, totp
from facedb.actions import accounts, password_links, second_factor
from facedb.views import oidc
from facedb.views.pages import Request, refusals_shown
from facedb.views.sign_in import CodeForm, code_passes, passes, plain


class Confirmed(forms.Form):
    """Whoever finds a computer signed in must not be able to make the account theirs."""

    password = forms.CharField(
        label="Your password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )

    def __init__(self, request: Request, part: str, **options: Any) -> None:
        data = request.POST if request.POST.get("part") == part else None
        super().__init__(data=data, auto_id=f"{part}-%s", **options)
        self.request = request
        if not request.user.has_usable_password():
            del self.fields["password"]

    def clean_password(self) -> None:
        user = self.request.user
        if not passes(self.request, user, "password", lambda: user.check_password(self.cleaned_data["password"])):
            raise forms.ValidationError("That is not your password.")


class PasswordForm(Confirmed, SetPasswordForm):
    field_order = ["password"]


class EmailForm(Confirmed):
    address = forms.EmailField(max_length=254, label="New address")
    field_order = ["address"]


class EnrolmentForm(Confirmed, CodeForm):
    field_order = ["code"]


class TokenForm(Confirmed):
    name = forms.CharField(max_length=100, label="What it is for")
    n_days = forms.IntegerField(min_value=1, max_value=limits.MAX_TOKEN_DAYS, initial=90, label="Days until it expires")
    field_order = ["name", "n_days"]


@require_http_methods(["GET", "POST"])
def account(request: Request) -> HttpResponse:
    user, secret = request.user, None
    if (token_form := TokenForm(request, "token")).is_valid():
        secret = accounts.create_token(token_form.cleaned_data["name"], token_form.cleaned_data["n_days"], by=user)
        token_form = TokenForm(request, "next-token")  # blank, since no button has that name
    parts: dict[str, forms.BaseForm] = {}
    if user.has_usable_password():
        parts["password"] = plain(PasswordForm(request, "password", user=user))
        if settings.SENDS_MAIL:
            parts["email"] = EmailForm(request, "email")
        if settings.OIDC_ISSUER:
            parts["provider"] = Confirmed(request, "provider")
    part = request.POST.get("part")
    if part in parts and (form := parts[part]).is_valid():
        with refusals_shown(form):
            if part == "password":
                accounts.set_password(user, form.cleaned_data["new_password1"])
                messages.success(request, "Your password is changed, and your other sessions have ended.")
            elif part == "email":
                password_links.ask_to_confirm(user, form.cleaned_data["address"])
                messages.success(request, f"Follow the link that was sent to {form.cleaned_data['address']}.")
            elif user.oidc_identity:
                accounts.set_identity(user, None)
                messages.success(request, f"{settings.OIDC_NAME} no longer opens this account.")
            else:
                return oidc.depart(request, connect=str(user.pk))
            update_session_auth_hash(request, user)
            return redirect("account")
    context = {"forms": parts, "token_form": token_form, "secret": secret, "provider": settings.OIDC_NAME}
    return render(request, "accounts/account.html", context | {"tokens": user.tokens.order_by("created_at")})


@require_http_methods(["GET", "POST"])
def confirm_email(request: Request, key: str) -> HttpResponse:
    address = password_links.address_to_confirm(request.user, key)
    if address and request.method == "POST":
        accounts.set_email(request.user, address)
        return redirect("account")
    return render(request, "accounts/confirm_email.html", {"address": address})


@require_POST
def revoke_token(request: Request, token_id: UUID) -> HttpResponse:
    accounts.revoke_token(get_object_or_404(request.user.tokens, pk=token_id), by=request.user)
    messages.success(request, "The token no longer works.")
    return redirect("account")


@require_http_methods(["GET", "POST"])
def second_factor_page(request: Request) -> HttpResponse:
    user = request.user
    if not user.has_second_factor:
        return _enrol(request)
    form = CodeForm(request.POST or None)
    if code_passes(request, user, form):
        if request.POST.get("part") != "off":
            return render(request, "accounts/recovery_codes.html", {"codes": second_factor.new_recovery_codes(user)})
        second_factor.turn_off(user, by=user)
        update_session_auth_hash(request, user)
        messages.success(request, "Two-factor sign-in is off.")
        return redirect("second-factor")
    return render(request, "accounts/second_factor.html", {"form": form, "n_codes": len(user.recovery_codes.split())})


def _enrol(request: Request) -> HttpResponse:
    import segno  # this page alone needs it

    user, sealed = request.user, request.session.setdefault("new_totp_secret", totp.new_secret())
    form = EnrolmentForm(request, "on")
    if form.is_valid():
        with refusals_shown(form):
            codes = second_factor.turn_on(user, sealed, form.cleaned_data["code"])
            del request.session["new_totp_secret"]
            update_session_auth_hash(request, user)
            return render(request, "accounts/recovery_codes.html", {"codes": codes})
    address, key = totp.for_apps(sealed, user.username)
    groups = [key[start : start + 4] for start in range(0, len(key), 4)]
    picture = segno.make(address).svg_data_uri(scale=4, light="white")
    return render(request, "accounts/enrol.html", {"form": form, "picture": picture, "key": " ".join(groups)})
