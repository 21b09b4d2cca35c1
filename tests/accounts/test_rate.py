from types import SimpleNamespace

import pytest
from django.test import Client

from facedb.actions import accounts
from facedb.models import RequestCount
from facedb.views import rate
from tests.accounts.people import bearer


@pytest.fixture
def clock(monkeypatch, settings):
    settings.REQUESTS_PER_MINUTE, settings.SIGN_INS_PER_MINUTE = 6, 2
    clock = SimpleNamespace(now=60_045)
    monkeypatch.setattr(rate, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


def test_an_account_has_one_allowance_for_all_its_tokens_and_sessions(cast, client_of, clock):
    user, url = cast.statistician, "/api/v1/tokens/"
    # Each test client has middleware of its own, as a web process has.
    first, second = (bearer(accounts.create_token(name, 1, by=user)) for name in "ab")
    assert {first.get(url).status_code for _ in range(6)} == {200}
    assert (first.get(url).status_code, first.get(url)["Retry-After"]) == (429, "15")
    for other in (second, client_of(user)):
        assert [other.get(url).status_code for _ in range(2)] == [200, 429]
    assert client_of(cast.coordinator).get(url).status_code == 200

    clock.now += 15
    assert first.get(url).status_code == 200


def test_made_up_tokens_and_sign_ins_count_against_the_address(db, client, clock):
    def guess(n, address="192.0.2.1"):
        return client.get("/api/v1/tokens/", headers={"Authorization": f"Bearer {n}"}, REMOTE_ADDR=address).status_code

    assert [guess(n) for n in range(7)] + [guess(7, "192.0.2.2")] == [401] * 6 + [429, 401]
    tries = [client.post("/sign-in/", {"username": f"user{n}", "password": "guess"}).status_code for n in range(3)]
    assert tries == [200, 200, 429]
    assert Client().get("/sign-in/").status_code == 200


def test_several_processes_hold_one_limit_and_ordinary_work_writes_nothing(db, django_assert_num_queries):
    processes = [rate.Tally() for _ in range(4)]
    with django_assert_num_queries(0):
        assert all(processes[0].admits("annotator", 3000, 7) for _ in range(99))

    n_admitted = sum(processes[n % 4].admits("script", 3000, 7) for n in range(12_000))
    assert 3000 <= n_admitted <= 3000 + 3 * 200
    with django_assert_num_queries(0):
        assert not processes[0].admits("script", 3000, 7)

    assert all(processes[0].admits("script", 3000, 9) for _ in range(100))
    assert list(RequestCount.objects.values_list("minute", "n_requests")) == [(9, 100)]
