"""Every route, by every method and role: who is served, what leaks, what is audited, and what a lock refuses."""

import re
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import pytest
from django.contrib.messages import get_messages
from django.db import connection, transaction
from django.test import Client, TestCase, override_settings
from django.urls import URLResolver, get_resolver, reverse
from django.utils import timezone

from facedb.errors import Locked
from facedb.models import Annotation, AnnotationSession, Export, Job, ModelVersion, Study, User
from facedb.models.annotations import unpack
from facedb.trail.words import WORDS
from tests.cast import Cast
from tests.routes import (
    accounts,
    analyses,
    anthropometry,
    asymmetry,
    cephalometry,
    core,
    datasets,
    history,
    marked,
    models,
    palsy,
    sessions,
    withdrawals,
    world,
)
from tests.routes.contents import snapshot, unpacked
from tests.routes.people import AT_A, account_of, refused_askers, served_askers
from tests.routes.table import COORDINATORS_OF_A, READERS_OF_A, SIGNED_IN, make_shared
from tests.sessions.work import holds_a_point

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

# What a locked study still allows, as docs/audit.md says. These tables hold what is only worked out from its data,
DERIVED = ("auditevent", "analysisrun", "brief", "dataset", "evaluation", "export", "job", "requestcount")
ENDED = ("failed", "cancelled")
READING_JOBS = {"analyses", "briefs", "evaluation", "exports", "freezing", "trail_check"}
# and these routes do what the law requires, narrow access, or are not the study's.
ALLOWED_IF_LOCKED = re.compile(
    r"(api-)?(subject-(withdraw|erase)|member(-detail|-remove|-password-link|-reset-second-factor)?|second-factor-rule"
    r"|export-rules(-detail)?|study-(new|list|lock)|token-(list|revoke)|token-detail|account|second-factor"
    r"|job-cancel)"
)
NOBODYS_FILES = {"annotate-template", "api-schema"}


def names_in(resolver):
    for pattern in resolver.url_patterns:
        yield from names_in(pattern) if isinstance(pattern, URLResolver) else [pattern.name or str(pattern.pattern)]


def test_every_route_is_in_a_table():
    listed = [name for table in TABLES.values() for name in table]
    assert sorted(set(names_in(get_resolver()))) == sorted(listed)


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def is_turned_away(response):
    if response.status_code == 302:
        return response.url.startswith(reverse("sign-in") + "?next=")
    # The API answers an id in a body that the user may not see as one that does not exist.
    is_unknown_id = response.status_code == 400 and b"object does not exist" in response.shown
    return response.status_code in (401, 403, 404) or is_unknown_id


def study_data():
    """What a lock must keep as it is. A built-in model belongs to no study."""
    return snapshot(without=(*DERIVED, "modelversion")) | {
        "writing jobs": set(Job.objects.exclude(kind__in=READING_JOBS).exclude(state__in=ENDED).values_list("pk")),
        "models": set(ModelVersion.objects.exclude(study=None).values_list("pk")),
    }


class TestEveryRoute(TestCase):
    """A class, so that all tables share one world. `-k` takes a table's name."""

    pytestmark = pytest.mark.django_db

    @classmethod
    def setUpTestData(cls):
        cls.enterClassContext(override_settings(MEDIA_ROOT=cls.enterClassContext(TemporaryDirectory())))
        cast = cls.cast = world.fill(Cast())
        marked.fill(cast)
        cast.statistician_a = User.objects.create(username="statistician_a")
        cast.study.memberships.create(user=cast.statistician_a, role="statistician", centre=cast.a)
        listed = {frozenset(each) for table in TABLES.values() for r in table.values() for each in r.methods.values()}
        groups = {frozenset(group) for served in listed for group in served_askers(served) + refused_askers(served)}
        cls.sessions = {}
        for group in (groups | {frozenset([name]) for name in SIGNED_IN}) - {frozenset(["anonymous"])}:
            (client := Client()).force_login(account_of(cast, group), "django.contrib.auth.backends.ModelBackend")
            cls.sessions[group] = client.cookies["sessionid"].value

    def ask(self, group, method, url, route=None):
        """The response, with all that it `shown` and the `verbs` that it recorded. The caller rolls it back."""
        self.client.cookies.clear()
        if session := self.sessions.get(frozenset(group)):
            self.client.cookies["sessionid"] = session
        data = route.data(self.cast) if method != "GET" and method in route.methods else {}
        with connection.cursor() as cursor:
            cursor.execute("SELECT max(id) FROM facedb_auditevent")
            last = cursor.fetchone()
            if method == "GET" or (method == "POST" and (route.multipart or not url.startswith("/api/"))):
                response = getattr(self.client, method.lower())(url, data)
            else:
                response = getattr(self.client, method.lower())(url, data, content_type="application/json")
            told = [*response.headers.values(), *map(str, get_messages(response.wsgi_request))]
            response.shown = unpacked(response.getvalue()) + "\n".join(told).encode()
            cursor.execute("SELECT DISTINCT verb FROM facedb_auditevent WHERE id > %s", last)
            response.verbs = {verb for (verb,) in cursor.fetchall()}
        return response

    def lock(self):
        Study.objects.filter(pk=self.cast.study.pk).update(locked_at=timezone.now())

    def leaks(self, group, response):
        """One who stands in for several may hold a role at B, but then none that reads A."""
        secrets = {}
        if not group & {*READERS_OF_A, "statistician_a"}:
            secrets["centre A's records"] = [world.RECORD_MARKER]
        if not group & COORDINATORS_OF_A:
            secrets["an original file name"] = [world.FILE_MARKER]
        if not group & {"coordinator", "statistician", "coordinator_b", "statistician_b", "annotator_b"}:
            secrets["centre B's records"] = [marked.MARKER, *map(str, self.cast.ids_b)]
        shown = response.shown.lower()
        return [f"shows {what}" for what, texts in secrets.items() if any(each.encode() in shown for each in texts)]

    def check_table(self, table):
        make_shared(self.cast, table)
        faults, by_args = [], defaultdict(list)
        for name, route in TABLES[table].items():
            by_args[route.args].append((name, route))
        for make_args, routes in by_args.items():
            with rolled_back():
                args = make_args(self.cast)
                for name, route in routes:
                    url = f"{reverse(name, args=args)}?{urlencode(route.query(self.cast), doseq=True)}"
                    for method in METHODS:
                        with rolled_back():
                            found = list(self.check_method(name, route, method, url))
                        faults += [f"{method} {name} as {'+'.join(sorted(group))}: {fault}" for group, fault in found]
        assert not faults, "\n".join(faults)

    def check_method(self, name, route, method, url):
        served, ask = route.methods.get(method), partial(self.ask, method=method, url=url, route=route)
        if served is None:
            if ask({"coordinator"}).verbs:
                yield {"coordinator"}, "wrote by a method that the table does not list"
            return
        refused = refused_askers(served)
        if "annotator_a" not in served and self.cast.annotator_a.assignments.exists():
            refused.append({"annotator_a"})  # no stand-in has their assignments
        for group in refused:
            with rolled_back():
                response = ask(group)
            if is_turned_away(response) and not response.verbs:
                yield from ((group, leak) for leak in self.leaks(group, response))
            else:
                yield group, f"was served ({response.status_code})"

        for number, group in enumerate(served_askers(served)):
            if number == 0 and method != "GET":
                response, faults = self.check_write(name, partial(ask, group))
            else:
                with rolled_back():
                    # A lock must not hinder reading. Only annotators' pages differ under one.
                    if method == "GET" and group != {"annotator_a"}:
                        self.lock()
                    response, faults = ask(group), []
            faults += [*self.leaks(group, response), *self.check_served(name, method, response)]
            if number == 0 and method == "GET" and group < COORDINATORS_OF_A:
                faults += self.check_blind(name, group, partial(ask, group), response)
            yield from ((group, fault) for fault in faults)

    def check_served(self, name, method, response):
        if is_turned_away(response) or response.status_code == 405 or str(Locked()).encode() in response.shown:
            yield f"was turned away ({response.status_code})"
        is_page = response.get("Content-Type", "text/html").startswith(("text/html", "application/json"))
        is_file = "Content-Disposition" in response or not is_page
        is_audited = any(verb.startswith(("view.", "download.")) for verb in response.verbs)
        if method == "GET" and is_file and not is_audited and name not in NOBODYS_FILES:
            yield "gave a file or a picture, and recorded no event"
        yield from (f"recorded {verb}, which trail/words.py lacks" for verb in response.verbs - WORDS.keys())

    def check_write(self, name, ask):
        """Make it in a locked study and, unless that did its work, in an open one. Return that answer, and faults."""

        def attempt(is_locked):
            with rolled_back():
                if is_locked:
                    self.lock()
                before, response = study_data(), ask()
                return response, [table for table, rows in study_data().items() if rows != before[table]]

        response, changed = attempt(True)
        if ALLOWED_IF_LOCKED.fullmatch(name):
            return response, []
        if changed:
            return response, [f"changed {changed} of a locked study"]
        if not (is_refused := str(Locked()).encode() in response.shown) and response.verbs:
            return response, []
        self.refused_by_lock |= {name} if is_refused else set()
        response, changed = attempt(False)
        if is_refused == bool(changed):
            return response, []
        return response, ["was refused by the lock" if is_refused else "did not say that the study is locked"]

    def check_blind(self, name, group, ask, response):
        """Where a coordinator is shown points, they must not be once they annotate those scans blind."""
        at_a = Annotation.objects.filter(scan__visit__subject__centre=self.cast.a)
        if not (stored := list(at_a.values_list("scan", "points", "statuses"))):
            return
        points = [unpack(each).reshape(len(statuses), -1) for _, each, statuses in stored]
        if holds_a_point(response.shown, points):
            self.showing_points.add(name)
            with rolled_back():
                rest = {"protocol_version": self.cast.protocol_version, "seed": 0}
                session = AnnotationSession.objects.create(study=self.cast.study, name="Blind", **rest)
                for scan_id in {each[0] for each in stored}:
                    case = session.cases.create(scan_id=scan_id)
                    case.assignments.create(annotator=getattr(self.cast, *group), position=0)
                if holds_a_point(ask().shown, points):
                    yield "shows the points of a scan that they annotate blind"

    def setUp(self):
        self.showing_points, self.refused_by_lock = set(), set()

    def test_no_search_or_filter_of_a_centres_people_finds_another_centre(self):
        cast, faults = self.cast, []
        study = {"study": cast.study.pk}
        filters = [{"centre": cast.b.pk}, {"subject": cast.subject_b.pk}, {"scan": cast.scan_b.pk}]
        asked = [(name, [cast.study.pk], {"q": "of-b"}) for name in ("subjects", "scans")]
        asked += [(name, [cast.study.pk], filters[0]) for name in ("subjects", "scans", "review", "measurements-csv")]
        asked += [(f"api-{name}-list", [], each) for name in ("visit", "scan", "annotation") for each in filters]
        asked += [("api-subject-list", [], each) for each in (filters[0], {"pseudonym": cast.subject_b.pseudonym})]
        for query in ({"record": cast.subject_b.pseudonym}, {"record": cast.scan_b.pk}, {"who": "coordinator_b"}):
            asked += [("api-history", [], study | query), ("history-export", [cast.study.pk], query)]
        for name, args, query in asked:
            url = f"{reverse(name, args=args)}?{urlencode(query)}"
            # So the search does find them, and so does this test.
            assert self.leaks({"coordinator_a"}, self.ask({"coordinator_b"}, "GET", url)), url
            faults += [url for person in AT_A[:2] if self.leaks({person}, self.ask({person}, "GET", url))]
        assert not faults

    def test_the_marker_is_found_in_stored_results_files_and_job_messages(self):
        cast = self.cast
        urls = [reverse("export-file", args=[each.pk]) for each in Export.objects.all()]
        urls += [reverse("analysis-download", args=[cast.run_b.pk, "tables.xlsx"])]
        urls += [reverse("api-job-detail", args=[cast.run_b.job_id]), reverse("history", args=[cast.study.pk])]
        for url in urls:
            assert marked.MARKER.encode() in self.ask({"coordinator"}, "GET", url).shown, url
            assert not self.leaks({"coordinator_a"}, self.ask({"coordinator_a"}, "GET", url)), url


# Checks that find nothing to check would pass, so each table names some routes on which they must have had work.
SHOWING_POINTS = {"core": {"scan", "api-annotation-list"}, "sessions": {"session-case"}}
REFUSED_BY_LOCK = {"core": {"subject-edit", "api-upload-list"}, "sessions": {"api-assignment-draft"}}


def _test_of(table):
    def test(self):
        self.check_table(table)
        assert self.showing_points >= SHOWING_POINTS.get(table, set())
        assert self.refused_by_lock >= REFUSED_BY_LOCK.get(table, set())

    return test


for _table in TABLES:
    setattr(TestEveryRoute, f"test_{_table}", _test_of(_table))
