"""Import a table of subjects, visits, consent and covariates: all of it, or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction

from analytics.cohort import plural
from facedb import access
from facedb.actions import uploads
from facedb.actions.staging import staging
from facedb.actions.studies import add_covariate
from facedb.intake.subject_columns import Sheet
from facedb.intake.subject_plan import SubjectChoices, SubjectPlan
from facedb.models import Centre, Job, Upload, User
from facedb.models.uploads import Contents

DICTIONARY, TABLE = "dictionary/", "table/"


def plan_file(
    centre: Centre, table: File, dictionary: File | None, choices: SubjectChoices, *, by: User
) -> SubjectPlan:
    access.require(access.managed_centres(by), centre)
    return SubjectPlan(_sheet(table, dictionary), centre, choices, by)


def stage_table(centre: Centre, table: File, dictionary: File | None, *, by: User) -> Upload:
    access.require(access.managed_centres(by), centre)
    _sheet(table, dictionary)  # what cannot be read is refused at once
    files = {TABLE + _name(table): table} | ({DICTIONARY + _name(dictionary): dictionary} if dictionary else {})
    return uploads.open_import(centre, Contents.SUBJECTS, {}, files, by=by)


def staged_sheet(upload: Upload, *, by: User) -> Sheet:
    *dictionary, table = uploads.staged_files(upload, by=by)
    with default_storage.open(table.storage_name) as file:
        if not dictionary:
            return _sheet(File(file, name=table.name), None)
        with default_storage.open(dictionary[0].storage_name) as second:
            return _sheet(File(file, name=table.name), second)


def start_import(upload: Upload, plan: SubjectPlan, *, by: User) -> Job:
    plan.check()
    options = asdict(plan.choices) | {"columns": plan.mapping}
    return uploads.start_import(upload, "subject_import", "Import subjects", options, plan.centres, by=by)


def summary(plan: SubjectPlan) -> tuple[str, dict[str, int]]:
    counts = {key: value for key, value in plan.report().items() if key.startswith("n_")}
    words = {
        "n_new_subjects": ("subject", "added"),
        "n_changed_subjects": ("subject", "updated"),
        "n_new_visits": ("visit", "added"),
        "n_changed_visits": ("visit", "updated"),
        "n_grants": ("consent", "recorded"),
        "n_withdrawals": ("withdrawal", "recorded, refusals included"),
    }
    done = ", ".join(f"{plural(counts[key], noun)} {verb}" for key, (noun, verb) in words.items() if counts[key])
    return f"{done}." if done else "Everything in the table was already on record.", counts


@contextmanager
def prepared(plan: SubjectPlan) -> Iterator[Callable[[], None]]:
    """Do the long part, which locks nothing, and yield the short transaction that publishes it."""
    plan.check()
    with staging(plan.roster) as staged:
        staged.add_people()
        for (purpose, granted), subjects in plan.consents.items():
            staged.add_consents(subjects, purpose, granted)

        @transaction.atomic
        def publish() -> None:
            for each in plan.new_covariates.values():
                add_covariate(plan.study, each.name, each.type, each.per_visit, by=plan.user)
            staged.publish()

        yield publish


def _sheet(table: File, dictionary: File | None) -> Sheet:
    return Sheet.read(_name(table), uploads.read_whole(table), uploads.read_whole(dictionary) if dictionary else None)


def _name(file: File) -> str:
    return (file.name or "").rpartition("/")[2]
