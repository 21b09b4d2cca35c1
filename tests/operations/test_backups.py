"""What a backup holds and refuses. test_restoring.py restores them, in processes of their own."""

import gzip
import json
import random
import re
import threading
import zlib

import pytest
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from facedb.actions import uploads
from facedb.actions.datasets import freeze
from facedb.backups import envelope, restoring, rows, writing
from facedb.backups.verifying import verify
from facedb.errors import Refused
from facedb.models import Annotation, triggers
from facedb.store import files
from tests.operations.installation import PASSPHRASE
from tests.sessions.work import TRIANGLE

CONTENT = random.Random(0).randbytes(50_000)


@pytest.fixture(scope="module", autouse=True)
def _cheap_keys():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(envelope, "COST", 4)
        yield


@pytest.fixture(scope="module")
def sealed(tmp_path_factory, _cheap_keys):
    with envelope.sealing(path := tmp_path_factory.mktemp("sealed") / "backup", PASSPHRASE) as stream:
        stream.write(CONTENT)
    return path


def opened(sealed, data, passphrase=PASSPHRASE):
    (path := sealed.with_name("copy")).write_bytes(data)
    with envelope.opening(path, passphrase) as stream:
        return stream.read(100)


def test_only_the_passphrase_opens_a_backup(sealed):
    assert CONTENT[:16] not in sealed.read_bytes()
    assert opened(sealed, sealed.read_bytes()) == CONTENT[:100]
    with pytest.raises(Refused, match="not this backup's passphrase"):
        opened(sealed, sealed.read_bytes(), PASSPHRASE + " ")
    with pytest.raises(Refused, match="never replaces"), envelope.sealing(sealed, PASSPHRASE):
        pass


@settings(max_examples=80, derandomize=True, deadline=None)
@given(at=st.integers(1, 130) | st.integers(1, len(CONTENT)) | st.integers(-40, -1), bit=st.integers(0, 7))
def test_any_cut_and_any_flipped_bit_is_refused_with_its_cause(sealed, at, bit):
    data = bytearray(sealed.read_bytes())
    with pytest.raises(Refused, match="cut short"):
        opened(sealed, data[:at])
    data[at] ^= 1 << bit
    with pytest.raises(Refused, match="not a FaceDB backup" if 0 <= at < len(envelope.MAGIC) else "damaged"):
        opened(sealed, data)


@pytest.mark.parametrize(("version", "n_bytes", "cause"), [(2, None, "later release"), (1, 20_000, "damaged")])
def test_a_header_that_is_sound_in_itself(sealed, version, n_bytes, cause):
    data = sealed.read_bytes()[:n_bytes]
    magic, _, *rest, _ = envelope.HEADER.unpack_from(data)
    header = envelope.HEADER.pack(magic, version, *rest, len(data))
    with pytest.raises(Refused, match=cause):
        opened(sealed, header + zlib.crc32(header).to_bytes(4) + data[envelope.N_HEADER_BYTES :])


def test_a_backup_that_fails_leaves_no_file(tmp_path):
    with pytest.raises(OSError, match="full"), envelope.sealing(tmp_path / "backup", PASSPHRASE):
        raise OSError("full")
    assert not list(tmp_path.iterdir())


def test_every_column_has_a_type_that_moves_between_the_databases():
    known = "Auto|Binary|Boolean|Char|Date|DateTime|Float|GenericIPAddress|Integer|JSON|Slug|Text|UUID"
    for model in rows.kept_models(apps).values():
        for field in model._meta.local_concrete_fields:
            kind = getattr(field, "target_field", field).get_internal_type()
            assert re.fullmatch(f"(Positive)?(Big|Small)?({known})Field", kind), field


def held(path):
    members = {name: content.read() for name, content in restoring._members(path, PASSPHRASE)}
    tables = {}
    for name, batch in members.items():
        if name.startswith(writing.ROWS):
            columns, *values = map(json.loads, gzip.decompress(batch).splitlines())
            tables.setdefault(name.split("/")[1], []).extend(dict(zip(columns, row, strict=True)) for row in values)
    return {name.removeprefix(writing.FILES) for name in members if name.startswith(writing.FILES)}, tables


def elsewhere(write):
    """On another connection, as another user's request."""
    thread = threading.Thread(target=lambda: (write(), connection.close()))
    thread.start()
    thread.join()


@pytest.mark.django_db(transaction=True)
def test_a_backup_is_of_one_moment_though_people_write_and_files_go(cast, tmp_path, monkeypatch):
    first, second = (uploads.open_upload(cast.a, by=cast.coordinator) for _ in range(2))
    uploads.stage(first, "1.ply", ContentFile(b"1"), by=cast.coordinator)
    gone = first.files.get().storage_name
    meanwhile = [
        lambda: None,  # the anchors
        lambda: uploads.stage(second, "2.ply", ContentFile(b"2"), by=cast.coordinator),
        # The snapshot names a file that goes before it is copied.
        lambda: [uploads.clear_staging(first), uploads.clear_staging(second), cast.scan(mesh=TRIANGLE)],
        lambda: cast.annotation(cast.scan()),
    ]
    copy, dump = writing._Archive.copy, rows.dump
    monkeypatch.setattr(writing._Archive, "copy", lambda *args: (elsewhere(meanwhile.pop(0)), copy(*args))[1])
    monkeypatch.setattr(rows, "dump", lambda model: (model is Annotation and elsewhere(cast.scan), dump(model))[1])

    manifest = writing.back_up(tmp_path / "backup", PASSPHRASE)

    stored, tables = held(tmp_path / "backup")
    (scan,) = tables["facedb_scan"]
    assert (manifest.faults, manifest.let_go, Annotation.objects.count()) == ([], [gone], 1)
    assert stored == {gone, files.name_of(scan["sha256"]), files.name_of(scan["preview_sha256"])}
    assert not {"facedb_annotation", "facedb_uploadfile"} & set(tables)
    assert restoring.inspect(tmp_path / "backup", PASSPHRASE) == manifest
    with pytest.raises(Refused, match="has data"):
        restoring.restore(tmp_path / "backup", PASSPHRASE)


@pytest.mark.django_db(transaction=True)
def test_verify_and_backup_find_what_was_lost_or_altered(cast, tmp_path):
    cast.annotation(scan := cast.scan(mesh=TRIANGLE))
    freeze(cast.study, "Baseline", by=cast.coordinator)
    assert [finding.faults for finding in verify()] == [[]] * 4

    default_storage.delete(lost := files.name_of(scan.preview_sha256))
    default_storage.save(altered := files.name_of(scan.sha256), ContentFile(b"ply"))
    triggers.remove()
    Annotation.objects.update(points=bytes(240))
    cast.study.audit_events.update(verb="scan.created")

    database, stored, datasets, trail = (finding.faults for finding in verify())
    assert "guards" in database[0]
    assert stored == [f"The stored file {lost} is missing.", f"The stored file {altered} is damaged."]
    assert datasets == ["Baseline, of Growth study, no longer has the checksum of its coordinates."]
    assert "was changed" in trail[0]
    assert writing.back_up(tmp_path / "backup", PASSPHRASE).faults == stored
