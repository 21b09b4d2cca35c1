"""Whatever goes wrong, a subject's details stay out of the log, and the place of the fault is in it."""

import io
import logging

import pytest
from django.core.files.base import ContentFile
from django.db import transaction

from facedb.actions import uploads
from facedb.jobs import ingest, runner
from facedb.models import Subject
from tests.faces import triangle_obj

MARKER = "Jane-Roe"


@pytest.fixture
def logged(monkeypatch):
    """What the installation's own handler writes."""
    (handler,) = (each for each in logging.getLogger().handlers if each.name == "console")
    monkeypatch.setattr(handler, "stream", stream := io.StringIO())
    yield stream.getvalue
    assert MARKER not in stream.getvalue()


def test_a_job_whose_errors_quote_a_subject_and_a_file(cast, logged, monkeypatch):
    cast.subject(MARKER)

    def file_scan(*args, **kwargs):
        try:
            with transaction.atomic():
                Subject.objects.create(centre=cast.a, pseudonym=MARKER)  # PostgreSQL quotes the duplicate
        except Exception as error:
            error.add_note(MARKER)
            raise FileNotFoundError(2, MARKER, f"{MARKER}.obj") from error

    monkeypatch.setattr(ingest, "file_scan", file_scan)
    upload = uploads.upload_scans(cast.a, [(f"{MARKER}.obj", ContentFile(triangle_obj(1)))], by=cast.coordinator)
    runner.run(str(upload.job_id))

    for useful in (str(upload.job_id), "in file_scan", "IntegrityError", "FileNotFoundError [No such file"):
        assert useful in logged()
    assert "[SQLITE_CONSTRAINT_UNIQUE]" in logged() or "[23505]" in logged()


def test_a_request_that_fails(cast, client_of, logged, monkeypatch):
    monkeypatch.setattr("facedb.views.jobs.paged", lambda request, rows: int(request.GET["q"]))
    client = client_of(cast.coordinator)
    client.raise_request_exception = False
    answer = client.get(f"/studies/{cast.study.pk}/jobs/?q={MARKER}")
    client.get(f"/{MARKER}/", headers={"Host": MARKER})

    assert (answer.status_code, list(answer.json())) == (500, ["detail"])
    assert f"with 500. (route jobs {cast.study.pk})" in logged()
    assert "ValueError" in logged()
    assert "DisallowedHost" in logged()


@pytest.mark.parametrize("name", ["facedb.jobs", "django.request", "django-q", "waitress", "pydicom", "py.warnings"])
def test_a_message_of_any_library(logged, name):
    log = logging.getLogger(name)
    log.error("Could not read %s, at byte %d", MARKER, 7)
    log.error("Could not read %(name)r", {"name": MARKER})
    log.error(ValueError(MARKER))
    if not name.startswith("facedb"):
        log.error(f"Could not read {MARKER}")
    assert logged().count(f"ERROR {name}: ") >= 3
