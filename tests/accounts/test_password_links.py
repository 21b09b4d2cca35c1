import re
import threading
import time

import pytest
from django.test import Client

from facedb.actions import accounts, password_links, studies
from facedb.errors import Refused
from facedb.models import User
from tests.accounts.people import CHOICE, NEW_PASSWORD, bearer, is_in, sign_in
from tests.cast import PASSWORD


@pytest.fixture
def mails(settings, mailoutbox):
    settings.SENDS_MAIL, settings.PUBLIC_URL = True, "https://faces.example.org"
    return mailoutbox


def link_in(mail):
    return re.search(r"https://faces\.example\.org(/\S+)", mail.body)[1]


def works(link):
    return "no longer works" not in Client().get(link).text


def add(cast, name, centre, by, role="annotator"):
    is_new = not User.objects.filter(username=name).exists()
    return studies.add_member(cast.study, name, role, centre, new_account=is_new, by=by)


def test_an_invitation_that_is_handed_over_sets_a_password_once(cast, client_of, client):
    form = {"username": "new", "account": "new", "role": "annotator", "centre": cast.a.pk}
    link = client_of(cast.coordinator_a).post(f"/studies/{cast.study.pk}/members/", form).context["link"]
    assert not works(link[:-3] + "/")

    client.post(link, CHOICE)
    assert is_in(client) and is_in(sign_in("new", NEW_PASSWORD))
    assert not works(link)


def test_an_invitation_lasts_seven_days_and_a_reset_one(cast, monkeypatch):
    members = (add(cast, "new", cast.a, cast.coordinator), cast.annotator_a.memberships.get())
    links, now = [password_links.issue(each, by=cast.coordinator).path for each in members], time.time()
    for n_days, expected in ((0.9, [True, True]), (1.1, [True, False]), (7.1, [False, False])):
        monkeypatch.setattr("time.time", lambda n_days=n_days: now + n_days * 86400)
        assert [works(link) for link in links] == expected


def test_a_reset_ends_the_sessions_and_tokens_of_the_account(cast, client_of):
    user = cast.statistician_b
    session, token = sign_in(user.username), accounts.create_token("scripts", 1, by=user)
    url = f"/api/v1/members/{user.memberships.get().pk}/password-link/"
    Client().post(client_of(cast.coordinator_b).post(url).json()["link"], CHOICE)

    assert not is_in(session) and bearer(token).get("/api/v1/studies/").status_code == 401
    assert is_in(sign_in(user.username, NEW_PASSWORD))


def test_adding_an_account_to_ones_own_centre_gives_no_way_into_it(cast):
    add(cast, "invited", None, cast.coordinator)
    cast.annotator_a.memberships.update(ends_on="2020-01-01")
    sign_in("annotator_a2")
    studies.remove_member(cast.annotator_a2.memberships.get(), by=cast.coordinator)

    for name in ("invited", "statistician", "outsider", "administrator", "annotator_a", "annotator_a2"):
        with pytest.raises(Refused, match="cannot reset"):
            password_links.issue(add(cast, name, cast.b, cast.coordinator_b), by=cast.coordinator_b)


def test_a_link_is_void_once_its_maker_could_not_make_it(cast):
    by = cast.coordinator_b
    first, second = (password_links.issue(add(cast, name, cast.b, by), by=by).path for name in ("first", "second"))
    add(cast, "first", None, cast.coordinator, "statistician")
    assert (works(first), works(second)) == (False, True)
    studies.remove_member(by.memberships.get(), by=cast.coordinator)
    assert not works(second)


def test_a_mailed_link_is_shown_to_nobody_and_following_it_confirms_the_address(cast, client_of, mails):
    lead = client_of(cast.coordinator)
    given = {"study": cast.study.pk, "centre": cast.a.pk, "username": "new", "role": "annotator", "new_account": True}
    made = lead.post("/api/v1/members/", given | {"email": "new@example.org"}).json()
    assert (made["link"], mails[0].to, User.objects.get(username="new").email) == (None, ["new@example.org"], "")

    Client().post(link_in(mails[0]), CHOICE)
    again = lead.post(f"/api/v1/members/{made['id']}/password-link/", {"email": "lead@example.org"}).json()
    assert (again, mails[1].to) == ({"link": None, "mailed_to": "new@example.org"}, ["new@example.org"])


def test_an_invitation_is_handed_over_when_the_mail_server_is_down(cast, mails, monkeypatch):
    def refuse(*args):
        raise ConnectionRefusedError

    monkeypatch.setattr(password_links, "send_mail", refuse)
    issued = password_links.issue(add(cast, "new", cast.a, cast.coordinator), "new@example.org", by=cast.coordinator)
    Client().post(issued.path, CHOICE)
    assert is_in(sign_in("new", NEW_PASSWORD)) and User.objects.get(username="new").email == ""


def test_a_forgotten_password_is_reset_by_mail_and_the_page_betrays_no_account(cast, transactional_db, mails):
    def ask(name):
        page = Client().post("/password/", {"name": name}).text
        for thread in (each for each in threading.enumerate() if each.name == "reset-mail"):
            thread.join()
        return re.search("<main.*</main>", page, re.S)[0]

    own = sign_in("coordinator")
    own.post("/account/", {"part": "email", "address": "lead@example.org", "password": PASSWORD})
    sign_in("statistician").post(link_in(mails[0]))
    unconfirmed = ask("lead@example.org")
    own.post(link_in(mails.pop()))
    assert not mails

    assert unconfirmed == ask("Lead@example.org") == ask("coordinator") == ask("nobody") == ask("statistician")
    assert [mail.to for mail in mails] == [["lead@example.org"]]
    Client().post(link_in(mails[0]), CHOICE)
    assert is_in(sign_in("coordinator", NEW_PASSWORD))
