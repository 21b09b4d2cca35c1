"""Everything that holds something of one subject: what a withdrawal lists, and what an erasure acts on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from facedb.models import (
    AnalysisRun,
    Annotation,
    AuditEvent,
    Centre,
    Dataset,
    DatasetMember,
    DatasetScan,
    Export,
    ModelVersion,
    NormSet,
    Refiling,
    Role,
    Scan,
    SeenSubject,
    Subject,
    Transfer,
    Upload,
    UploadFile,
)
from facedb.models.uploads import Contents
from facedb.queries.lineage import ancestor_sha256s, has_seen_any
from facedb.store.columns import FILE_COLUMNS
from facedb.trail.words import verbs_of

TRAITS = ("ancestry", "diagnosis", "family")
# A download of one of these keeps no list of its subjects.
UNCERTAIN = ("study", "analysisrun")
HOLD_NOBODY = {"download.erasure_log", "download.progress"}


def word_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the words, in any case, where no letter or digit touches it."""
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])", re.IGNORECASE)


def is_distinctive(word: str) -> bool:
    """A short pseudonym such as 12 or 2024 cannot be told from a count or a year in free text."""
    return len(word) >= (5 if word.isdigit() else 3)


@dataclass(frozen=True)
class Holdings:
    """The subject's row may be missing from a restored backup, which may have `other_scans` under someone else."""

    centre: Centre
    subject_id: UUID
    other_scans: Sequence[UUID] = ()

    @classmethod
    def of(cls, subject: Subject) -> "Holdings":
        return cls(subject.centre, subject.pk)

    @cached_property
    def subject(self) -> Subject | None:
        return Subject.objects.filter(pk=self.subject_id).first()

    @cached_property
    def scan_ids(self) -> list[UUID]:
        own = Scan.objects.filter(visit__subject=self.subject_id)
        others = Scan.objects.filter(Q(pk__in=self.other_scans) | Q(still__clip__in=self.other_scans))
        return sorted(
            {pk for scans in (own, others if self.other_scans else own) for pk in scans.values_list("pk", flat=True)}
        )

    @property
    def scans(self) -> QuerySet[Scan]:
        return Scan.objects.filter(pk__in=self.scan_ids)

    @property
    def refiled_away(self) -> QuerySet[Scan]:
        left = Refiling.objects.filter(from_subject_id=self.subject_id).values("scan")
        return Scan.objects.filter(pk__in=left).exclude(pk__in=self.scan_ids)

    @cached_property
    def centres(self) -> list[Centre]:
        """The subject's, and those from which a scan of theirs was refiled."""
        former = Refiling.objects.filter(scan__in=self.scan_ids).values("from_subject_id")
        subjects = Subject.objects.filter(Q(pk__in=former) | Q(pk__in=self.scans.values("visit__subject")))
        return list({self.centre, *Centre.objects.filter(pk__in=subjects.values("centre"))})

    @cached_property
    def files(self) -> set[str]:
        """The SHA-256 of each original, preview, dense fit and tracking."""
        return {
            sha256
            for column in FILE_COLUMNS
            if column.scan
            for sha256 in column.rows().filter(**{f"{column.scan}__in": self.scan_ids}).values_list("stored", flat=True)
        }

    @cached_property
    def lent_annotations(self) -> list[UUID]:
        """The subject's tracings on photographs that are now someone else's, and whatever superseded them there."""
        lent = Transfer.objects.filter(tracing__scan__in=self.scan_ids).exclude(annotation__scan__in=self.scan_ids)
        found = newest = list(lent.values_list("annotation", flat=True))
        while newest := list(Annotation.objects.filter(supersedes__in=newest).values_list("pk", flat=True)):
            found = found + newest
        return found

    @cached_property
    def names(self) -> set[str]:
        """What the subject may be called in free text: the pseudonym, and file names that nobody else's scan has."""
        others = Scan.objects.filter(visit__subject__centre=self.centre).exclude(pk__in=self.scan_ids)
        names = {self.subject.pseudonym} if self.subject else set()
        for field in ("file_name", "label"):
            own = set(self.scans.values_list(field, flat=True)) - {""}
            names |= own - set(others.filter(**{f"{field}__in": own}).values_list(field, flat=True))
        return set(filter(is_distinctive, names))

    @cached_property
    def own_values(self) -> dict[str, str]:
        """By variable, the text that is this subject's alone in the study, and so points to them."""
        if self.subject is None:
            return {}
        others = Subject.objects.filter(centre__study=self.centre.study_id).exclude(pk=self.subject_id)
        values = {name: getattr(self.subject, name) for name in TRAITS}
        own = {name: value for name, value in values.items() if value and not others.filter(**{name: value}).exists()}
        return own | {"subject": self.subject.pseudonym}

    @cached_property
    def datasets(self) -> list[Dataset]:
        """Those that hold the subject, or name them in their query or their own name."""
        holding = {
            pk
            for rows in (
                DatasetScan.objects.filter(subject=self.subject_id),
                DatasetScan.objects.filter(scan__in=self.scan_ids),
                DatasetMember.objects.filter(annotation__in=self.lent_annotations),
            )
            for pk in rows.values_list("dataset", flat=True)
        }
        names, pseudonym = word_pattern(self.names), self.own_values.get("subject", "").casefold()
        return [
            dataset
            for dataset in Dataset.objects.filter(Q(centres=self.centre) | Q(pk__in=holding)).distinct()
            if dataset.pk in holding
            or names.search(dataset.name)
            or (pseudonym and pseudonym in map(str.casefold, dataset.query["where"].get("subject", ())))
        ]

    @property
    def exports(self) -> QuerySet[Export]:
        return Export.objects.filter(dataset__in=self.datasets)

    @property
    def norm_sets(self) -> QuerySet[NormSet]:
        return NormSet.objects.filter(controls__in=self.scan_ids).distinct()

    @cached_property
    def model_versions(self) -> list[ModelVersion]:
        """Those that learned from the subject, and all that were built on them, in any study."""
        seen = SeenSubject.objects.filter(subject=self.subject_id)
        taught = set(seen.values_list("run__model_version__weights_sha256", flat=True))
        # Only its file knows what an imported model saw, or one that saw a scan under another subject.
        unrecorded = self.centre.study.model_versions.all()
        if not self.other_scans and not Refiling.objects.filter(scan__in=self.scan_ids).exists():
            unrecorded = unrecorded.filter(dataset=None)
        originals = set(self.scans.values_list("sha256", flat=True)) - {""}
        taught |= {each.weights_sha256 for each in unrecorded if originals and has_seen_any(each, originals)}
        versions = ModelVersion.objects.exclude(study=None).order_by("created_at")
        return [each for each in versions if taught & {each.weights_sha256, *ancestor_sha256s(each)}]

    @property
    def downloads(self) -> QuerySet[AuditEvent]:
        """Those that held the subject, and those of live data and results since the subject was enrolled, which may."""
        study, exports = self.centre.study, self.exports.values_list("pk", flat=True)
        rows = (*self.datasets, *self.model_versions, *self.norm_sets)
        held = Q(target_id__in=[str(pk) for pk in (*self.scan_ids, *exports, *(row.pk for row in rows))])
        events = AuditEvent.objects.filter(verb__in=set(verbs_of("downloads")) - HOLD_NOBODY)
        found = events.filter(held | Q(subject_id=self.subject_id))
        if self.subject:
            runs = AnalysisRun.objects.filter(study=study)
            including = runs.filter(Q(dataset__in=self.datasets) | Q(dataset=None, centres__in=self.centres))
            others = [str(pk) for pk in runs.exclude(pk__in=including.values("pk")).values_list("pk", flat=True)]
            since = min([self.subject.created_at, *self.scans.values_list("created_at", flat=True)])
            wide = events.filter(study=study, target_type__in=UNCERTAIN, created_at__gte=since)
            found |= wide.exclude(target_id__in=others)
        return found

    @property
    def waiting_uploads(self) -> QuerySet[Upload]:
        """Those that still hold what was sent. Zips and tables that nobody has read yet could be about anyone."""
        coordinators = self.centre.study.memberships.filter(
            Q(centre=None) | Q(centre__in=self.centres), role=Role.COORDINATOR
        )
        # A table may span centres.
        tables = ~Q(contents=Contents.SCANS) & Q(created_by__in=coordinators.values("user"))
        is_waiting = Q(job=None) | Q(Exists(UploadFile.objects.filter(upload=OuterRef("pk"))))
        return Upload.objects.filter(
            is_waiting, Q(centre__in=self.centres) | tables, centre__study=self.centre.study_id
        )

    def counts(self) -> dict[str, int]:
        """What an erasure would delete or discard."""
        return {
            "n_visits": self.subject.visits.count() if self.subject else 0,
            "n_scans": len(self.scan_ids),
            "n_files": len(self.files),
            "n_exports": self.exports.filter(erased_at=None).exclude(sha256="").count(),
            "n_norm_sets": self.norm_sets.count(),
            "n_waiting_uploads": self.waiting_uploads.count(),
            "n_lent_annotations": len(self.lent_annotations),
        }
