"""Sign-in at an OpenID Connect provider.

An account is found by the provider's subject identifier alone, once its holder has connected the two. No name or
address that the provider reports is read, and no account is made.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET, require_POST

from facedb.actions import accounts, password_links
from facedb.errors import Refused
from facedb.models import User
from facedb.views.pages import absolute, refusals_shown
from facedb.views.sign_in import admit

logger = logging.getLogger(__name__)


@contextmanager
def _provider() -> Iterator[Any]:
    if not settings.OIDC_ISSUER:
        raise Http404
    # Most installations have no provider, and need not load these.
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.django_client import OAuth

    try:
        yield OAuth().register(
            "provider",
            client_id=settings.OIDC_CLIENT_ID,
            client_secret=settings.OIDC_CLIENT_SECRET,
            server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid", "code_challenge_method": "S256", "default_timeout": 10},
        )
    except (AuthlibBaseError, OSError, ValueError, KeyError) as error:
        logger.warning("Sign-in at the provider failed: %r", error)
        raise Refused(f"Signing in with {settings.OIDC_NAME} did not work. Try again.") from error


def depart(request: HttpRequest, **purpose: str) -> HttpResponse:
    with refusals_shown(request), _provider() as provider:
        # Computers are shared, so the provider must not take the last person's word for it.
        leaving = provider.authorize_redirect(request, absolute(request, reverse("oidc-return")), prompt="login")
        request.session["oidc"] = purpose
        # The content security policy lets no form lead to another site, even by a redirect.
        response = render(request, "accounts/leaving.html", {"url": leaving.url, "provider": settings.OIDC_NAME})
        response["Refresh"] = f"0; url={leaving.url}"
        return response
    return redirect("account" if "connect" in purpose else "sign-in")


@login_not_required
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    destination = request.POST.get("next", "")
    is_ours = destination.startswith("/") and url_has_allowed_host_and_scheme(destination, None)
    return depart(request, link=request.POST.get("link", ""), destination=destination if is_ours else "")


@login_not_required
@require_GET
def come_back(request: HttpRequest) -> HttpResponse:
    purpose = request.session.pop("oidc", {})
    with refusals_shown(request):
        with _provider() as provider:
            claims = provider.authorize_access_token(request)["userinfo"]
            identity = f"{claims['iss']} {claims['sub']}"
        if isinstance(request.user, User) and purpose.get("connect") == str(request.user.pk):
            accounts.set_identity(request.user, identity)
            update_session_auth_hash(request, request.user)
            messages.success(request, f"You can now sign in with {settings.OIDC_NAME}.")
            return redirect("account")
        if purpose.get("link"):
            return admit(request, password_links.follow(purpose["link"], identity=identity), "link and provider")
        if user := User.objects.filter(oidc_identity=identity, is_active=True).first():
            return admit(request, user, "provider", purpose.get("destination", ""))
        raise Refused(
            f"No account here is connected to that one at {settings.OIDC_NAME}. Follow your invitation, "
            "or sign in with your password and connect it on your account page."
        )
    return redirect("account" if "connect" in purpose else "sign-in")
