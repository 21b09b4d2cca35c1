"""schemathesis on our own OpenAPI description: no request may give a server error.

A generated request alone would stop at the first unknown id. So each takes its address from the route tables, and most
mix what was generated into the valid body or query that the tables have. For a longer or another run:

    FACEDB_FUZZ_EXAMPLES=50 FACEDB_FUZZ_AWKWARD=25 FACEDB_FUZZ_SEED=2 pytest -m operations -s tests/fuzzing/test_api.py
"""

import json
import os
import random
import re
import traceback
from collections import Counter
from contextlib import suppress
from itertools import product
from urllib.parse import urlencode

import hypothesis
import pytest
from django.core.files import File
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.serializers.json import DjangoJSONEncoder
from django.test.client import BOUNDARY, MULTIPART_CONTENT, Client, encode_multipart
from django.urls import Resolver404, resolve, reverse

from facedb.actions.accounts import create_token
from tests.routes import marked, world
from tests.routes.table import make_shared
from tests.routes.test_every_route import TABLES, rolled_back

pytestmark = pytest.mark.operations
N_EXAMPLES = int(os.environ.get("FACEDB_FUZZ_EXAMPLES", 2))  # of each operation, that fit and that do not
N_AWKWARD = int(os.environ.get("FACEDB_FUZZ_AWKWARD", 1))  # values for each field
SEED = int(os.environ.get("FACEDB_FUZZ_SEED", 1))
ONLY = os.environ.get("FACEDB_FUZZ_ONLY", "")  # a pattern, such as "POST /api/v1/uploads"
NO_ID = "00000000-0000-0000-0000-000000000000"
# What a database minds, and a description of types does not tell.
AWKWARD = [2**31, 2**63, -(2**63) - 1, 10**400, 1e308, -1, 0, "NaN", "inf", "a\0", "\ud800", "a" * 3000, "", " ", "²"]
AWKWARD += ["0001-01-01", "9999-12-31", "9999-12-31T23:59:59-23:00", NO_ID, None, True, [], {}, [[]], [None]]


def generated(operation):
    """Requests that fit the description, and then as many that do not."""
    from schemathesis import GenerationMode

    cases = []
    for mode in GenerationMode:

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=N_EXAMPLES,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(mode))
        def collect(case):
            cases.append(case)

        try:
            collect()
        except BaseException as error:  # where nothing can be wrong, it skips
            if mode == GenerationMode.POSITIVE or type(error).__name__ not in ("SkipTest", "Unsatisfiable"):
                raise
    return cases


def spoilt(value, awkward, rng):
    """The value with one part of it, or all, replaced."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.2:
        return awkward
    if isinstance(value, list):
        at = rng.randrange(len(value))
        return [*value[:at], spoilt(value[at], awkward, rng), *value[at + 1 :]]
    key = rng.choice(list(value))
    return value | {key: spoilt(value[key], awkward, rng)}


def mixtures(valid, made, fields, rng):
    """What was generated; the valid one with a field or two of that; and the valid one with each field awkward."""
    known = {}
    for each in made:
        yield each
        if each and isinstance(each, dict):
            known = each | known
            yield valid | dict(rng.sample(list(each.items()), min(len(each), rng.randint(1, 2))))
    for key in fields:
        for awkward in rng.sample(AWKWARD, min(N_AWKWARD, len(AWKWARD))):
            yield valid | {key: spoilt((known | valid).get(key), awkward, rng)}


def fields_of(operation, description):
    """The names in its query, and those in its body."""
    own = description["paths"][operation.path][operation.method]
    body = next(iter(own.get("requestBody", {}).get("content", {}).values()), {}).get("schema", {})
    body = description["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], body)
    return [each["name"] for each in own.get("parameters", ()) if each["in"] == "query"], body.get("properties", ())


def as_part(value):
    if isinstance(value, File):
        value.seek(0)
        return value
    if isinstance(data := getattr(value, "data", value), bytes):
        return SimpleUploadedFile("a.csv", data)
    return (json.dumps(value, default=str) if isinstance(value, dict) else str(value)).encode(errors="replace")


def as_fields(given):
    pairs = given.items() if isinstance(given, dict) else ()
    return {key: list(map(as_part, each if isinstance(each, list) else [each])) for key, each in pairs if key.isascii()}


class Encoder(DjangoJSONEncoder):
    def default(self, value):
        with suppress(TypeError):
            return super().default(value)
        return str(value)


def requests(operation, fields, route, cast, rng):
    """Yield each query string, body and its type."""
    query, data = route.query(cast), route.data(cast) if operation.method != "get" else {}

    def encoded(query, body):
        if operation.method == "get":
            return urlencode(as_fields(query), doseq=True), b"", "application/json"
        if route.multipart:
            return (
                urlencode(as_fields(query), doseq=True),
                encode_multipart(BOUNDARY, as_fields(body)),
                MULTIPART_CONTENT,
            )
        return urlencode(as_fields(query), doseq=True), json.dumps(body, cls=Encoder), "application/json"

    yield encoded(query, data)
    cases = generated(operation) if operation.query or operation.body else []
    if operation.query:
        made = [dict(case.query or {}) for case in cases]
        yield from (encoded(each, data) for each in mixtures(query, made, fields[0], rng))
    if operation.body:
        yield from (encoded(query, each) for each in mixtures(data, [case.body for case in cases], fields[1], rng))


def route_name(operation):
    shape = re.sub(r"\{\w+\}", "{}", operation.path)
    for parts in product((NO_ID, "1"), repeat=shape.count("{}")):
        with suppress(Resolver404):
            return resolve(shape.format(*parts)).url_name
    raise AssertionError(f"No route has {operation.path}")


def test_no_request_gives_a_server_error(cast, client_of):
    import schemathesis

    marked.fill(world.fill(cast))
    clients = {name: client_of(getattr(cast, name)) for name in ("coordinator", "annotator_a", "administrator")}
    with_token = Client(headers={"Authorization": f"Bearer {create_token('fuzzing', 30, by=cast.administrator)}"})
    description = clients["coordinator"].get(reverse("api-schema"), {"format": "json"}).json()
    waiting = [each.ok() for each in schemathesis.openapi.from_dict(description).get_all_operations()]
    waiting = [operation for operation in waiting if re.search(ONLY, operation.label)]
    names = {operation.label: route_name(operation) for operation in waiting}
    statuses, faults, n_operations = Counter(), {}, 0

    def ask(client, operation, path, query, body, kind):
        try:
            with rolled_back():
                response = client.generic(operation.method.upper(), f"{path}?{query}", body, kind)
                response.getvalue()
            assert response.status_code < 500
            statuses[response.status_code] += 1
        except Exception as error:
            ours = [each for each in traceback.format_exception(error) if "site-packages" not in each]
            fault = f"{operation.label} ?{query[:200]} {body[:300]!a}\n{''.join(ours[-3:])[-700:]}"
            if faults.setdefault((operation.label, type(error)), fault) is fault:
                print(fault, flush=True)

    for table, routes in TABLES.items():
        if not (operations := [each for each in waiting if names[each.label] in routes]):
            continue
        with rolled_back():
            make_shared(cast, table)
            for operation in operations:
                route, rng = routes[names[operation.label]], random.Random(f"{SEED}{operation.label}")
                served = route.methods[operation.method.upper()]
                client = next((clients[name] for name in clients if name in served), with_token)
                with rolled_back():
                    path = reverse(names[operation.label], args=route.args(cast))
                    for request in requests(operation, fields_of(operation, description), route, cast, rng):
                        ask(client, operation, path, *request)
                n_operations += 1
    print(f"{n_operations} operations, {statuses.total()} requests: {dict(statuses)}")
    assert not faults.keys()
    assert n_operations == len(waiting)
    assert sum(n for status, n in statuses.items() if status < 300) > statuses.total() / 20
