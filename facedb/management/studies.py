"""What the commands that work on a study share."""

import time
import uuid
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any, TypeVar

from django.core.management import BaseCommand, CommandError
from django.db.models import Model, QuerySet

from facedb import access
from facedb.access.roles import unended
from facedb.jobs import queue, runner
from facedb.management.base import PlainCommand
from facedb.management.serving import migrate
from facedb.models import Centre, Job, JobState, Purpose, Role, Study, User
from facedb.trail import chain

M = TypeVar("M", bound=Model)


class StudyCommand(PlainCommand):
    """It acts as an account, under the same rules as that account's pages, and is audited under its name."""

    roles: tuple[Role, ...] = (Role.COORDINATOR,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--study", help="its name or id; may be left out where there is only one")
        parser.add_argument("--user", help="the account to act as; may be left out where only one could")

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        migrate()
        if not Study.objects.exists():
            raise CommandError("There is no study here. Run `facedb serve` to make one, or set FACEDB_DATA_DIR.")
        study = choose(Study.objects.all(), "name", options["study"], "--study")
        members = study.memberships.filter(unended(), role__in=self.roles).values("user")
        user = choose(User.objects.filter(pk__in=members, is_active=True), "username", options["user"], "--user")
        if study.requires_second_factor and not user.has_second_factor:
            raise CommandError(f"This study requires two-factor sign-in, which {user} has not turned on.")
        try:
            self.run(study, user, options)
        except OSError as error:
            raise CommandError(f"{error.filename}: {error.strerror}.") from error
        chain.seal(at_most=5000)  # no server may be running to do it


def add_intake_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--centre", help="may be left out where the account has only one")
    parser.add_argument(
        "--consent",
        action="append",
        default=[],
        choices=Purpose.values,
        help="record this consent for subjects who have none on record; repeat for several",
    )
    parser.add_argument("--date-order", choices=["dmy", "mdy"], help="for dates such as 03/04/2020")


def pair(text: str) -> tuple[str, str]:
    """An option of the form THIS=THAT. The first part may itself hold a =."""
    this, sign, that = text.rpartition("=")
    if not sign:
        raise ArgumentTypeError(f"'{text}' needs a =")
    return this, that


def choose(rows: QuerySet[M], field: str, given: str | None, option: str) -> M:
    matches = rows
    if given:
        try:
            matches = rows.filter(pk=uuid.UUID(given))
        except ValueError:
            matches = rows.filter(**{f"{field}__iexact": given})
    if len(matches) != 1:
        same_name = given and len(matches) > 1
        names = [f"{row.pk} ({row})" for row in matches] if same_name else [str(row) for row in rows]
        raise CommandError(f"Give {option} as one of: {', '.join(names) or '(there are none)'}.")
    return matches[0]


def chosen_centre(study: Study, user: User, name: str | None) -> Centre:
    return choose(access.managed_centres(user).filter(study=study), "name", name, "--centre")


def warn_of_missing_consent(command: BaseCommand, centre: Centre) -> None:
    if n_subjects := centre.subjects.filter(consents=None).count():
        command.stderr.write(
            f"{n_subjects} subjects at {centre} have no consent on record, so analyses and downloads leave them out. "
            "Record it on the Subjects page, or run this again with --consent analysis."
        )


def see_through(job: Job) -> Job:
    """Run the job here, or wait for the worker that got to it first."""
    while True:
        runner.run(str(job.pk))
        job.refresh_from_db()
        if job.state == JobState.DONE:
            return job
        if job.is_finished:
            raise CommandError(f"{job.title}: {job.state}. {job.message}")
        time.sleep(0.2)
        queue.recover()
