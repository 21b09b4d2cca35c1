"""Every route, by every method, with every role."""

from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, reverse

from facedb.models import AuditEvent
from tests.routes import (
    accounts,
    analyses,
    anthropometry,
    asymmetry,
    cephalometry,
    core,
    datasets,
    history,
    models,
    palsy,
    sessions,
    withdrawals,
    world,
)
from tests.routes.table import COORDINATORS_OF_A, PUBLIC, READERS_OF_A

TABLES = {
    "core": core.ROUTES,
    "accounts": accounts.ROUTES,
    "analyses": analyses.ROUTES,
    "sessions": sessions.ROUTES,
    "anthropometry": anthropometry.ROUTES,
    "asymmetry": asymmetry.ROUTES,
    "palsy": palsy.ROUTES,
    "cephalometry": cephalometry.ROUTES,
    "models": models.ROUTES,
    "datasets": datasets.ROUTES,
    "history": history.ROUTES,
    "withdrawals": withdrawals.ROUTES,
}
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def names_in(resolver):
    for pattern in resolver.url_patterns:
        yield from names_in(pattern) if isinstance(pattern, URLResolver) else [pattern.name or str(pattern.pattern)]


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def ask(client, method, url, route, cast):
    if method == "GET":
        return client.get(url)
    data = route.data(cast) if method in route.methods else {}
    if method == "POST" and (route.multipart or not url.startswith("/api/")):
        return client.post(url, data)
    return getattr(client, method.lower())(url, data, content_type="application/json")


def is_turned_away(response):
    if response.status_code == 302:
        return response.url.startswith(reverse("sign-in") + "?next=")
    # The API answers an id in a body that the user may not see as one that does not exist.
    is_unknown_id = response.status_code == 400 and b"object does not exist" in response.content
    return response.status_code in (401, 403, 404) or is_unknown_id


def test_every_route_is_in_a_table():
    listed = [name for table in TABLES.values() for name in table]
    assert sorted(set(names_in(get_resolver()))) == sorted(listed)


@pytest.mark.parametrize("table", TABLES)
def test_each_route_serves_its_people_alone_and_shows_nobody_else_their_records(table, cast, client_of):
    world.fill(cast)
    clients = {name: Client() if name == "anonymous" else client_of(getattr(cast, name)) for name in sorted(PUBLIC)}
    cookies = {name: client.cookies.copy() for name, client in clients.items()}
    faults = []
    for name, route in TABLES[table].items():
        with rolled_back():
            url = f"{reverse(name, args=route.args(cast))}?{urlencode(route.query(cast), doseq=True)}"
            for method in METHODS:
                served = route.methods.get(method)
                # A method that the table does not list must write nothing, even for whoever may do most.
                for person in clients if served is not None else ("coordinator",):
                    client = clients[person]
                    client.cookies.clear()
                    client.cookies.update(cookies[person])
                    with rolled_back():
                        n_events = AuditEvent.objects.count()
                        response = ask(client, method, url, route, cast)
                        body, wrote = response.getvalue(), AuditEvent.objects.count() > n_events
                    case = f"{method} {name} as {person}: {response.status_code}"
                    faults += [f"{case} {fault}" for fault in judge(response, body, wrote, person, served)]
    assert not faults, "\n".join(faults)


def judge(response, body, wrote, person, served):
    if served is None:
        if wrote:
            yield "wrote by a method that the table does not list"
    elif person in served:
        if is_turned_away(response) or response.status_code == 405:
            yield "was turned away"
    elif not is_turned_away(response) or wrote:
        yield "was served"
    if person not in READERS_OF_A and world.RECORD_MARKER.encode() in body:
        yield "shows centre A's records"
    if person not in COORDINATORS_OF_A and world.FILE_MARKER.encode() in body:
        yield "shows an original file name"
