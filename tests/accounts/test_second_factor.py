import base64

import pytest
from django.core.management import call_command
from django.test import Client

from facedb import access, totp
from facedb.actions import accounts, password_links, second_factor, studies
from facedb.errors import Refused
from facedb.models import User
from tests.accounts.people import CHOICE, app_code, bearer, enrol, is_in, sign_in
from tests.cast import PASSWORD


@pytest.mark.parametrize(("now", "code"), [(59, "287082"), (1111111109, "081804"), (20000000000, "353130")])
def test_codes_are_those_of_rfc_6238_and_hold_for_one_step_either_way(now, code):
    sealed = totp.seal(b"12345678901234567890")
    steps = [totp.step_of(sealed, code, now + seconds) for seconds in (0, 30, 60)]
    assert steps == [now // 30, now // 30, None]


def test_signing_in_needs_a_code_and_each_works_once(cast):
    key, recovery = enrol(sign_in("statistician"))
    code = app_code(key, 1)

    assert not is_in(sign_in("statistician"))
    assert not is_in(sign_in("statistician", "wrong", code))
    assert [is_in(sign_in("statistician", code=f"{code[:3]} {code[3:]}")) for _ in range(2)] == [True, False]
    assert [is_in(sign_in("statistician", code=recovery[3].upper())) for _ in range(2)] == [True, False]


def test_the_database_holds_nothing_that_gives_a_code(cast, settings):
    key, recovery = enrol(sign_in("statistician"))
    stored = str(User.objects.values().get(username="statistician"))
    assert not any(each in stored for each in (key, base64.b32decode(key).hex(), recovery[0].replace("-", "")))

    settings.SECRET_KEY = "another installation's"
    assert not is_in(sign_in("statistician", code=app_code(key, 1)))
    assert is_in(sign_in("statistician", code=recovery[0]))


def test_wrong_codes_lock_the_account_though_the_password_is_right_each_time(cast):
    _, recovery = enrol(sign_in("statistician"))
    waiting = sign_in("statistician")
    for _ in range(5):
        sign_in("statistician", code="no code")
    assert waiting.post("/sign-in/code/", {"code": recovery[0]}).status_code == 429
    assert not is_in(waiting)


def test_turning_it_on_needs_the_password_and_turning_it_off_a_code(cast):
    client, url = sign_in("statistician"), "/account/two-factor/"
    key = client.get(url).context["key"].replace(" ", "")
    for given in ({"code": app_code(key), "password": "a guess"}, {"code": app_code(key, 5), "password": PASSWORD}):
        assert client.post(url, given | {"part": "on"}).context["form"].errors
    _, old = enrol(client)
    new = client.post(url, {"part": "codes", "code": old[0]}).context["codes"]

    client.post(url, {"part": "off", "code": old[1]})
    assert not is_in(sign_in("statistician"))
    client.post(url, {"part": "off", "code": new[0]})
    assert is_in(client) and is_in(sign_in("statistician"))


def test_a_study_that_requires_it_is_closed_to_earlier_sessions_and_tokens(cast):
    user, page = cast.statistician, f"/studies/{cast.study.pk}/subjects/"
    earlier, script = sign_in(user.username), bearer(accounts.create_token("scripts", 9, by=user))
    with pytest.raises(Refused, match="your own account first"):
        second_factor.set_rule(cast.study, True, by=cast.coordinator)
    enrol(lead := sign_in("coordinator"))
    lead.post(f"/studies/{cast.study.pk}/members/two-factor/", {"required": ""})

    assert not access.centres_where(user).exists()
    for refused, status in ((earlier.get(page), 404), (script.get("/api/v1/subjects/"), 403)):
        assert (refused.status_code, "requires two-factor sign-in" in refused.text) == (status, True)
    later = Client()
    assert later.post("/sign-in/", {"username": user.username, "password": PASSWORD}).url == "/account/two-factor/"

    enrol(later)
    assert later.get(page).status_code == 200
    assert not is_in(earlier) and script.get("/api/v1/subjects/").status_code == 401


def test_a_password_link_does_not_pass_the_second_factor(cast, client):
    _, recovery = enrol(sign_in("annotator_a"))
    cast.annotator_a.refresh_from_db()
    client.post(password_links.issue(cast.annotator_a.memberships.get(), by=cast.coordinator).path, CHOICE)
    assert not is_in(client)
    client.post("/sign-in/code/", {"code": recovery[0]})
    assert is_in(client)


def test_a_lost_phone_is_reset_by_a_coordinator_within_their_reach_or_at_the_console(cast, client_of):
    wider = studies.add_member(cast.study, "statistician", "annotator", cast.a, new_account=False, by=cast.coordinator)
    for member in (cast.annotator_a.memberships.get(), wider):
        enrol(sign_in(member.user.username))
        client_of(cast.coordinator_a).post(f"/members/{member.pk}/", {"part": "second_factor"})
    assert (is_in(sign_in("annotator_a")), is_in(sign_in("statistician"))) == (True, False)

    call_command("reset_second_factor", "statistician")
    assert is_in(sign_in("statistician"))
