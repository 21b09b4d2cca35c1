import gc
import os
import shutil
import threading
from pathlib import Path

import pytest

# Tests share few cores, where extra threads only slow each other down.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
gc.set_threshold(100_000)  # at the default, collecting takes a tenth of the time
os.fsync = lambda descriptor: None  # no test cuts the power


def skip_outside_ci(reason):
    if os.environ.get("FACEDB_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if {"db", "transactional_db", "django_db_setup"} & set(item.fixturenames) or item.get_closest_marker(
            "django_db"
        ):
            item.add_marker("database")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("FACEDB_REFERENCE_DATA", "")
    if not folder:
        pytest.skip("FACEDB_REFERENCE_DATA does not name the folder of reference data.")
    assert Path(folder).is_dir(), f"FACEDB_REFERENCE_DATA names {folder}, which is no folder."
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _flush_past_the_guards():
    """SQLite empties tables between tests by DELETE, which the triggers refuse. Flushing installs them again."""
    from django.test import TransactionTestCase

    from facedb.models import triggers

    flush = TransactionTestCase._fixture_teardown

    def unguarded_flush(case):
        triggers.remove()
        flush(case)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", unguarded_flush)
        yield


@pytest.fixture
def cast(db, settings, tmp_path):
    from tests.cast import Cast

    settings.MEDIA_ROOT = tmp_path / "files"
    return Cast()


@pytest.fixture
def client_of(db):
    """client_of(user) is a test client that is signed in, to pages and API alike."""
    from django.test import Client

    def signed_in(user):
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return signed_in


@pytest.fixture
def run_jobs(db):
    """run_jobs() works through the queue, here and now."""
    from tests.jobs import run_queued

    return run_queued


@pytest.fixture
def engine(monkeypatch):
    """Jobs use a stand-in for the built-in 3D model."""
    from landmarking.engines import builtin_engine
    from tests.faces import PlantedEngine

    planted = PlantedEngine()
    monkeypatch.setattr(
        "landmarking.engines.builtin_engine", lambda kind="mesh": planted if kind == "mesh" else builtin_engine(kind)
    )
    return planted


@pytest.fixture
def worker(transactional_db):
    """Jobs run in the background, as they do behind a real server."""
    from django.db import connection

    from tests.jobs import run_queued

    stop = threading.Event()

    def work():
        while not stop.wait(0.05):
            run_queued()
        connection.close()

    thread = threading.Thread(target=work)
    thread.start()
    yield
    stop.set()
    thread.join()


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        skip_outside_ci("Chromium is not on PATH.")
    # Playwright keeps an event loop in this thread, which Django would take for an async server.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """open_page(base_url, **context_options) is a new browser. A script error or a blocked resource fails the test."""
    contexts, faults = [], []

    def opened(base_url, **options):
        # Half way through a transition, a button's colours would fail the accessibility check.
        usual = {"base_url": base_url, "viewport": {"width": 1366, "height": 768}, "reduced_motion": "reduce"}
        context = browser.new_context(**usual | options)
        contexts.append(context)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        return context.new_page()

    yield opened
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page_of(live_server, transactional_db, client_of, open_page):
    """page_of(user, **context_options) is a browser page, signed in to a live server: page.goto("/...")."""

    def signed_in(user, **options):
        page = open_page(live_server.url, **options)
        session = client_of(user).cookies["sessionid"].value
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        return page

    return signed_in
