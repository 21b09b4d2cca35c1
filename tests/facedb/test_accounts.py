import pytest
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from facedb.actions import accounts, studies
from facedb.errors import Refused
from facedb.models import ApiToken, AuditEvent, User
from tests.cast import PASSWORD

NEW_PASSWORD = "another long password"


def sign_in(username, password):
    client = Client()
    client.post("/sign-in/", {"username": username, "password": password})
    return client.get("/account/").status_code == 200


def test_the_first_account_needs_the_key_from_the_console_and_can_be_made_once(db, client):
    form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
    assert client.post(f"/first-account/{'0' * 32}/", form).status_code == 404
    assert accounts.setup_key().encode() not in client.get("/sign-in/").content

    assert client.post(f"/first-account/{accounts.setup_key()}/", form).url == "/studies/new/"
    assert User.objects.get().is_superuser
    assert Client().post(f"/first-account/{accounts.setup_key()}/", form | {"username": "eve"}).status_code == 404


def test_five_wrong_passwords_lock_that_account_and_no_other(cast):
    assert not any(sign_in("coordinator", "wrong") for _ in range(5))
    assert not sign_in("coordinator", PASSWORD)
    assert sign_in("statistician", PASSWORD)


def test_an_invitation_sets_a_password_once(cast, client):
    member = studies.add_member(cast.study, "new", "annotator", cast.a, new_account=True, by=cast.coordinator_a)
    link = accounts.invitation_path(member, by=cast.coordinator_a)

    client.post(client.get(link).url, {"new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD})
    assert sign_in("new", NEW_PASSWORD)
    assert b"no longer works" in Client().get(link).content


def test_adding_an_account_to_ones_own_centre_gives_no_way_into_it(cast):
    studies.add_member(cast.study, "invited", "coordinator", None, new_account=True, by=cast.coordinator)
    for name in ("invited", "statistician"):
        member = studies.add_member(cast.study, name, "annotator", cast.b, new_account=False, by=cast.coordinator_b)
        assert accounts.invitation_path(member, by=cast.coordinator_b) is None


def test_a_wider_role_voids_the_invitation_that_a_centres_coordinator_holds(cast, client):
    member = studies.add_member(cast.study, "new", "annotator", cast.b, new_account=True, by=cast.coordinator_b)
    link = accounts.invitation_path(member, by=cast.coordinator_b)
    studies.add_member(cast.study, "new", "statistician", None, new_account=False, by=cast.coordinator)
    assert b"no longer works" in client.get(link).content


def test_a_coordinator_grants_no_more_than_they_have_and_a_study_keeps_its_lead(cast):
    for centre in (None, cast.a, cast.elsewhere):
        with pytest.raises(PermissionDenied):
            studies.add_member(
                cast.study, "coordinator_b", "coordinator", centre, new_account=False, by=cast.coordinator_b
            )
    with pytest.raises(Refused, match="is taken"):
        studies.add_member(cast.study, "Outsider", "annotator", cast.a, new_account=True, by=cast.coordinator)
    with pytest.raises(Refused, match="needs a coordinator"):
        studies.remove_member(cast.coordinator.memberships.get(), by=cast.coordinator)


def test_a_token_is_stored_hashed_and_works_until_it_expires_or_is_revoked(cast):
    def status(secret):
        return Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/studies/").status_code

    first, second = (accounts.create_token(name, 1, by=cast.statistician) for name in ("first", "second"))
    assert (status(first), status(second), status("guess")) == (200, 200, 401)
    assert first not in str(list(ApiToken.objects.values()))

    ApiToken.objects.filter(name="first").update(expires_at=timezone.now())
    accounts.revoke_token(ApiToken.objects.get(name="second"), by=cast.statistician)
    assert (status(first), status(second)) == (401, 401)


def test_pages_allow_no_inline_script_and_stay_out_of_caches(cast, client_of):
    response = client_of(cast.coordinator).get(f"/studies/{cast.study.pk}/")
    assert "script-src 'self';" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert response["Cache-Control"] == "no-store"


def test_accounts_made_and_reset_at_the_console_are_audited(db, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt: NEW_PASSWORD)

    call_command("createsuperuser", username="ada", email="", interactive=False)
    call_command("changepassword", "ada")

    events = AuditEvent.objects.filter(target_id=User.objects.get(username="ada").pk)
    assert sorted(events.values_list("verb", flat=True)) == ["account.created", "account.password_set"]
    assert sign_in("ada", NEW_PASSWORD)
