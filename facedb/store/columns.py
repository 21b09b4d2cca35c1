"""Which columns name stored files. Erasure, the sweep, backup and verification all go by this one list."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import CharField, F, Model, Q, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from facedb.models import DenseFit, Export, Job, ModelVersion, Scan, ScanFile, Tracking
from facedb.models.jobs import UNFINISHED


@dataclass(frozen=True)
class FileColumn:
    """A column whose values are the SHA-256 of stored files, in the rows that meet `where`.

    scan: the path from a row to the scan that the file shows, if it shows one.
    """

    model: type[Model]
    name: str
    where: Q = field(default_factory=Q)
    scan: str = ""

    def rows(self, using: str = "default") -> QuerySet[Any]:
        """The rows that name a file, with its SHA-256 as `stored`."""
        rows = self.model._default_manager.using(using).filter(self.where).order_by()
        value = Cast(KT(self.name), CharField()) if "__" in self.name else F(self.name)
        return rows.annotate(stored=value).exclude(stored="")

    def __str__(self) -> str:
        return f"{self.model.__name__}.{self.name}"


FILE_COLUMNS = (
    FileColumn(ScanFile, "sha256", scan="scan"),
    FileColumn(Scan, "sha256", scan="pk"),
    FileColumn(Scan, "preview_sha256", scan="pk"),
    FileColumn(DenseFit, "sha256", scan="scan"),
    FileColumn(Tracking, "sha256", scan="scan"),
    FileColumn(Export, "sha256", Q(erased_at=None)),
    FileColumn(ModelVersion, "weights_sha256", Q(study__isnull=False)),
    FileColumn(Job, "parameters__sha256", Q(kind="model_import", state__in=UNFINISHED)),
)


def named_files(using: str = "default") -> Iterator[str]:
    """The SHA-256 of every file that a row names, some of them more than once.

    Besides these, the store holds each `UploadFile.storage_name`, and the marks of `loose_files`.
    """
    for column in FILE_COLUMNS:
        yield from column.rows(using).values_list("stored", flat=True).iterator()


def is_named(sha256: str) -> bool:
    return any(column.rows().filter(stored=sha256).exists() for column in FILE_COLUMNS)
