"""The processes that make up an installation, and whether it is well."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django.utils.crypto import salted_hmac

from facedb.errors import Refused
from facedb.jobs.queue import silence_limit
from facedb.models import Machine
from facedb.store import files

log = logging.getLogger(__name__)

LOW_DISK_BYTES = 4 * files.RESERVE_BYTES
PROBE = "probe"


def _fingerprint() -> str:
    return salted_hmac("facedb.machine", settings.S3_URL.path, algorithm="sha256").hexdigest()


def live() -> QuerySet[Machine]:
    return Machine.objects.filter(seen_at__gt=timezone.now() - silence_limit())


def n_workers() -> int:
    return live().aggregate(n=Sum("n_workers"))["n"] or 0


def report(machine: UUID, n_workers: int) -> None:
    fields = {"seen_at": timezone.now(), "n_workers": n_workers, "fingerprint": _fingerprint()}
    if not Machine.objects.filter(pk=machine).update(**fields):
        Machine.objects.create(pk=machine, **fields)


def forget_old() -> None:
    Machine.objects.filter(seen_at__lt=timezone.now() - timedelta(days=1)).delete()


def check_fellows() -> None:
    if live().exclude(fingerprint=_fingerprint()).exists():
        raise Refused(
            "Another process uses this database with another secret or another bucket. "
            "Give every machine the same FACEDB_SECRET_KEY and FACEDB_S3_URL."
        )


def check_store() -> None:
    """Raises Refused unless files can be written, and cannot be read without a key."""
    try:
        default_storage.save(PROBE, ContentFile(b"FaceDB"))
        is_public = hasattr(default_storage, "is_public") and default_storage.is_public(PROBE)
        default_storage.delete(PROBE)
    except OSError as error:
        raise Refused(f"The file store cannot be written to: {error}") from error
    if is_public:
        raise Refused("Anyone can read this bucket without a key. Make it private before faces go into it.")


def has_room() -> bool:
    return all(shutil.disk_usage(folder).free > LOW_DISK_BYTES for folder in (settings.DATA_DIR, tempfile.gettempdir()))


def health() -> dict[str, bool]:
    found = dict.fromkeys(("database", "store", "workers", "disk"), False)
    with logged():
        found["workers"], found["database"] = n_workers() > 0, True
    with logged():
        check_store()
        found["store"] = True
    with logged():
        found["disk"] = has_room()
    return found


@contextmanager
def logged() -> Iterator[None]:
    """A step whose failure must not stop the next."""
    try:
        yield
    except Exception:
        log.exception("A check or a chore failed.")
