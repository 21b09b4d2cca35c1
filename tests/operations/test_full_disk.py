"""The database, the stored files and the temporary ones are on a small file system, which is then filled."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from facedb.outages import DISK_FULL
from facedb.store.files import RESERVE_BYTES
from tests.conftest import skip_outside_ci
from tests.faces import face_ply
from tests.operations import servers
from tests.operations.installation import PLANTED, Installation, ask
from tests.running import eventually

pytestmark = pytest.mark.operations


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", folder], capture_output=True).returncode:
            skip_outside_ci("Mounting a small file system takes root.")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk, *, but=0):
    with tempfile.TemporaryFile(dir=disk) as filler:
        while (n_bytes := shutil.disk_usage(disk).free - but) > 0:
            with suppress(OSError):  # the server took some of it first
                os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), n_bytes)
        yield


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_full_disk_gives_a_clear_error_and_no_half_written_record(database, tmp_path):
    with ExitStack() as stack:
        disk = stack.enter_context(small_disk())
        where = {"FACEDB_DATA_DIR": disk / "data", "TMPDIR": disk, "FACEDB_WORKERS": 1, **PLANTED}
        if database == "postgres":
            where |= stack.enter_context(servers.postgres(disk)).new_database()
        site = stack.enter_context(Installation(tmp_path, **where))
        cast, server = site.inside("open_session", 30), site.serve("--no-workers")
        site.wait_until_ready()

        def coordinator(method, path, **body):
            return ask(server, cast["coordinator"], method, f"/api/v1/{path}", **body)

        def upload(data):
            return coordinator("POST", "uploads/", fields={"centre": cast["centre"], "files": ("1.ply", data)})

        def is_refused(answer):
            return (answer.status, answer.json()) == (507, {"detail": DISK_FULL})

        def states():
            return [job["state"] for job in coordinator("GET", "jobs/").json()["results"]]

        token, saved = cast["annotators"][0], {}
        queue = [each["id"] for each in ask(server, token, "GET", "/api/v1/assignments/").json()["results"]]

        def save(key):
            body = {"version": saved.get(key, 0), "draft": cast["draft"]}
            answer = ask(server, token, "PUT", f"/api/v1/assignments/{key}/draft/", json=body)
            saved[key] = answer.json().get("version", body["version"])
            return answer

        job = upload(face_ply(1)).json()["job"]["id"]
        with filled(disk, but=RESERVE_BYTES):
            assert is_refused(upload(face_ply(2)))
            assert save(queue[0]).status == 200  # which is what the reserve is for
            site.start("workers")
            eventually(lambda: states() == ["failed"])
            assert coordinator("GET", f"jobs/{job}/").json()["message"] == DISK_FULL
            assert coordinator("GET", "scans/").json()["results"] == []
            assert ask(server, None, "GET", "/health/").json()["disk"] is False
        with filled(disk):
            assert is_refused(upload(bytes(5 * 2**20)))
            # The database has some room of its own, in pages that it has already.
            assert is_refused(next(answer for key in queue * 20 if (answer := save(key)).status != 200))

        assert coordinator("POST", f"jobs/{job}/retry/").status == 200
        eventually(lambda: states() == ["done", "done"])
        assert len(coordinator("GET", "uploads/").json()["results"]) == 1
        found = site.inside("results")
        assert list(found["scans"].values()) == [[[1] * 6]]
        assert {key: found["assignments"][key]["version"] for key in saved} == saved
        assert found["faults"] == []
