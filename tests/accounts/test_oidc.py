import pytest
from django.test import Client

from facedb.actions import password_links, studies
from facedb.models import User
from tests.accounts.people import enrol, is_in, sign_in
from tests.accounts.provider import CLIENT_ID, CLIENT_SECRET, new_key, running
from tests.cast import PASSWORD


@pytest.fixture
def provider(settings):
    with running() as started:
        settings.OIDC_ISSUER, settings.OIDC_NAME = started.issuer, "the hospital"
        settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = CLIENT_ID, CLIENT_SECRET
        yield started


def through(provider, form=None, **claims):
    client = Client()
    leaving = client.post("/sign-in/provider/", form or {})
    client.arrived_at = client.get(provider.approve(leaving.context["url"], **claims)).url
    return client


def connect(provider, username, sub):
    client = sign_in(username)
    leaving = client.post("/account/", {"part": "provider", "password": PASSWORD})
    client.get(provider.approve(leaving.context["url"], sub=sub))
    return client


def user_of(client):
    return User.objects.get(pk=client.get("/signed-in/").json()["user"]).username


def test_a_claimed_name_or_address_opens_no_account_and_makes_none(cast, provider):
    User.objects.filter(username="coordinator").update(email="lead@example.org")
    n_accounts = User.objects.count()
    claims = {"email": "lead@example.org", "email_verified": True, "preferred_username": "coordinator"}

    stranger = through(provider, sub="coordinator", **claims)
    assert "No account here is connected" in stranger.get(stranger.arrived_at).text
    assert not is_in(stranger) and User.objects.count() == n_accounts


def test_a_connected_identity_opens_its_one_account_and_still_needs_the_second_factor(cast, provider):
    own = connect(provider, "statistician", "17")
    connect(provider, "annotator_a", "17")
    back = through(provider, {"next": "/account/"}, sub="17")
    assert (user_of(back), back.arrived_at) == ("statistician", "/account/")
    assert through(provider, {"next": "//elsewhere.example/"}, sub="17").arrived_at == "/"

    _, recovery = enrol(own)
    halfway = through(provider, sub="17")
    assert not is_in(halfway)
    halfway.post("/sign-in/code/", {"code": recovery[0]})
    assert user_of(halfway) == "statistician"


def test_an_invitation_can_be_taken_up_at_the_provider(cast, provider):
    member = studies.add_member(cast.study, "new", "annotator", cast.a, new_account=True, by=cast.coordinator)
    form = {"link": password_links.issue(member, by=cast.coordinator).path.split("/")[2]}
    assert user_of(through(provider, form, sub="17")) == user_of(through(provider, sub="17")) == "new"
    assert not is_in(through(provider, form, sub="18"))


def test_an_answer_that_is_not_the_providers_for_this_browser_is_refused(cast, provider):
    connect(provider, "statistician", "17")
    faults = {"key": new_key(), "aud": "another", "iss": "http://another", "nonce": "another", "exp": 1}
    assert [name for name, value in faults.items() if is_in(through(provider, sub="17", **{name: value}))] == []

    answer, other = provider.approve(Client().post("/sign-in/provider/").context["url"], sub="17"), Client()
    other.post("/sign-in/provider/")
    assert "did not work" in other.get(answer, follow=True).text
    assert not is_in(other) and is_in(through(provider, sub="17"))
