from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from facedb import access
from facedb.access.datasets import face_centres
from facedb.access.sessions import staff_at
from facedb.actions import accounts, studies
from facedb.errors import Refused
from facedb.models import ApiToken, AuditEvent, User
from tests.accounts.people import CHOICE, NEW_PASSWORD, PAGE, bearer, is_in, sign_in
from tests.cast import PASSWORD


def test_the_first_account_needs_the_key_from_the_console_and_can_be_made_once(db, client):
    form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}
    assert client.post(f"/first-account/{'0' * 32}/", form).status_code == 404
    assert accounts.setup_key().encode() not in client.get("/sign-in/").content

    assert client.post(f"/first-account/{accounts.setup_key()}/", form).url == "/studies/new/"
    assert User.objects.get().is_superuser
    assert Client().post(f"/first-account/{accounts.setup_key()}/", form | {"username": "eve"}).status_code == 404


def test_five_wrong_passwords_lock_that_name_alone_whether_or_not_it_has_an_account(cast):
    def answers(name):
        return [Client().post("/sign-in/", {"username": name, "password": "wrong"}).status_code for _ in range(5)]

    assert answers("coordinator") == answers("nobody") == [200, 200, 200, 200, 429]
    assert not is_in(sign_in("coordinator"))
    other = sign_in("statistician")
    other.post("/sign-out/")

    verbs = [verb.removeprefix("account.") for verb in AuditEvent.objects.order_by("pk").values_list("verb", flat=True)]
    assert verbs == (["sign_in_failed"] * 4 + ["locked_out"]) * 2 + ["locked_out", "signed_in", "signed_out"]
    assert "nobody" not in str(list(AuditEvent.objects.values()))


def test_a_new_password_needs_the_old_one_and_ends_the_other_sessions(cast):
    here, elsewhere = sign_in("statistician"), sign_in("statistician")
    here.post("/account/", CHOICE | {"part": "password", "password": "a guess"})
    assert is_in(elsewhere)
    here.post("/account/", CHOICE | {"part": "password", "password": PASSWORD})
    assert (is_in(here), is_in(elsewhere), is_in(sign_in("statistician", NEW_PASSWORD))) == (True, False, True)


def test_only_a_person_keeps_a_sign_in_alive_and_not_beyond_twelve_hours(cast):
    client = sign_in("coordinator")

    def minutes_left_after(request, **stored):
        session = client.session
        session.set_expiry(timezone.now() + timedelta(minutes=1))
        session.update(stored)
        session.save()
        request()
        return round((Session.objects.get().expire_date - timezone.now()) / timedelta(minutes=1))

    assert client.get("/signed-in/").json()["seconds_left"] == pytest.approx(1800, abs=20)
    assert minutes_left_after(lambda: client.get("/?all", headers={"HX-Request": "true", "Accept": "*/*"})) == 1
    assert minutes_left_after(lambda: client.get("/api/v1/jobs/")) == 1
    assert minutes_left_after(lambda: client.get("/signed-in/")) == 1
    assert minutes_left_after(lambda: client.get("/?all", headers=PAGE)) == 30
    assert minutes_left_after(lambda: client.post("/signed-in/")) == 30
    assert client.session["ends_at"] == pytest.approx(timezone.now().timestamp() + 12 * 3600, abs=60)
    assert minutes_left_after(lambda: client.post("/signed-in/"), ends_at=timezone.now().timestamp() + 300) == 5

    Session.objects.update(expire_date=timezone.now())
    assert client.get("/?all", headers={"HX-Request": "true"}).status_code == 401
    assert client.get("/?all", headers=PAGE).url.startswith("/sign-in/")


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


def test_a_role_holds_through_its_last_day_and_opens_nothing_after(cast, client_of):
    user, today = cast.statistician, timezone.localdate()
    user.memberships.update(may_export_faces=True)
    page, script = client_of(user), bearer(accounts.create_token("scripts", 9, by=user))

    def reach(ends_on):
        url = f"/api/v1/members/{user.memberships.get().pk}/"
        client_of(cast.coordinator).patch(url, {"ends_on": ends_on}, content_type="application/json")
        return [
            page.get(f"/studies/{cast.study.pk}/subjects/").status_code == 200,
            script.get("/api/v1/centres/").json()["results"] != [],
            face_centres(user).exists(),
            user in staff_at(cast.study.centres.all(), "statistician"),
        ]

    assert all(reach(today))
    assert not any(reach(today - timedelta(days=1)))
    assert "in Growth study ended on" in page.get("/").text
    assert all(reach(None))


def test_nobody_prolongs_their_own_role_and_one_lead_has_no_end(cast):
    user, soon = cast.coordinator_a, timezone.localdate() + timedelta(days=7)
    role = user.memberships.get()
    studies.set_end(role, soon, by=cast.coordinator)
    with pytest.raises(Refused, match="Only another coordinator"):
        studies.set_end(role, None, by=user)
    with pytest.raises(Refused, match="Only another coordinator"):
        studies.add_member(cast.study, user.username, "statistician", cast.a, new_account=False, by=user)
    studies.add_member(cast.study, user.username, "annotator", cast.a, new_account=False, ends_on=soon, by=user)
    assert access.roles_in(user, cast.study) == {"coordinator", "annotator"}
    with pytest.raises(Refused, match="needs a coordinator"):
        studies.set_end(cast.coordinator.memberships.get(), soon, by=cast.coordinator)


def test_a_token_is_stored_hashed_and_works_until_it_expires_or_is_revoked(cast):
    def status(secret):
        return bearer(secret).get("/api/v1/studies/").status_code

    first, second = (accounts.create_token(name, 1, by=cast.statistician) for name in ("first", "second"))
    assert (status(first), status(second), status("guess")) == (200, 200, 401)
    assert first not in str(list(ApiToken.objects.values()))

    ApiToken.objects.filter(name="first").update(expires_at=timezone.now())
    accounts.revoke_token(ApiToken.objects.get(name="second"), by=cast.statistician)
    assert (status(first), status(second)) == (401, 401)


def test_whoever_finds_a_computer_signed_in_cannot_make_a_token(cast, client_of):
    client, asked = client_of(cast.statistician), {"part": "token", "name": "mine", "n_days": 9}
    assert "not your password" in client.post("/account/", asked | {"password": "a guess"}).text
    assert client.post("/api/v1/tokens/", asked).status_code == 403
    assert not ApiToken.objects.exists()
    secret = client.post("/account/", asked | {"password": PASSWORD}).context["secret"]
    assert bearer(secret).get("/api/v1/studies/").status_code == 200


def test_a_token_made_with_another_neither_outlives_nor_survives_it(cast):
    first = bearer(accounts.create_token("first", 1, by=cast.statistician))
    made = first.post("/api/v1/tokens/", {"name": "second", "n_days": 300}).json()
    second = bearer(made["token"])
    listed = second.get("/api/v1/tokens/").json()["results"]
    assert [each["expires_at"] for each in listed] == [made["expires_at"]] * 2
    assert made["token"] not in str(listed)

    assert first.delete(f"/api/v1/tokens/{made['made_with']}/").status_code == 204
    assert second.get("/api/v1/tokens/").status_code == 401


def test_accounts_made_and_reset_at_the_console_are_audited(db, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt: NEW_PASSWORD)

    call_command("createsuperuser", username="ada", email="", interactive=False)
    call_command("changepassword", "ada")

    events = AuditEvent.objects.filter(target_id=User.objects.get(username="ada").pk)
    assert sorted(events.values_list("verb", flat=True)) == ["account.created", "account.password_set"]
    assert is_in(sign_in("ada", NEW_PASSWORD))


def test_pages_with_and_without_plots_allow_no_inline_script_or_style_and_stay_out_of_caches(cast, client_of):
    client = client_of(cast.coordinator)
    for url in (f"/studies/{cast.study.pk}/", f"/studies/{cast.study.pk}/analyses/reliability/", "/api/docs/"):
        response = client.get(url)
        policy = response["Content-Security-Policy"]
        assert "script-src 'self';" in policy and "unsafe-inline" not in policy
        assert (response.status_code, response["Cache-Control"]) == (200, "no-store")
