from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from analytics.cohort import plural
from facedb import access
from facedb.actions import erasure_log, withdrawals
from facedb.management.studies import StudyCommand, chosen_centre
from facedb.models import Study, User
from facedb.queries.holdings import Holdings
from facedb.queries.uses import uses_of


class Command(StudyCommand):
    help = "Show what erasing a subject would remove and what used them. With --confirm, erase them for good."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("pseudonym")
        parser.add_argument("--centre", help="may be left out where only one of the account's has that pseudonym")
        parser.add_argument("--confirm", metavar="PSEUDONYM", help="the same pseudonym again")
        super().add_arguments(parser)

    def run(self, study: Study, user: User, options: dict[str, Any]) -> None:
        found = access.managed_subjects(user).filter(centre__study=study, pseudonym=options["pseudonym"])
        if options["centre"] or len(found) > 1:
            found = found.filter(centre=chosen_centre(study, user, options["centre"]))
        if (subject := found.first()) is None:
            raise CommandError(f"There is no subject {options['pseudonym']}.")
        uses = uses_of(user, held := Holdings.of(subject))
        counts = [plural(n, name[2:-1].replace("_", " ")) for name, n in held.counts().items() if n]
        lines = [
            f"Subject {subject.pseudonym} at {subject.centre}",
            f"To delete: {', '.join(['their record', *counts])}, and the study's stored results",
            *(f"Dataset: {each.name}" for each in uses.datasets),
            *(f"Model: {each.name}{' (in use)' * each.is_in_use}" for each in uses.models),
            *(
                f"{each.what}, by {each.by} on {each.created_at:%Y-%m-%d}{' (may hold them)' * (not each.is_certain)}"
                for each in uses.downloads
            ),
            *[f"And {uses.n_beyond} more, beyond this account's centres"] * bool(uses.n_beyond),
        ]
        self.stdout.write("\n".join(lines))
        if options["confirm"] is None:
            self.stdout.write("Nothing was erased. To erase for good, add --confirm and the pseudonym.")
            return
        erasure = withdrawals.erase(subject, options["confirm"], by=user)
        self.stdout.write(f"Erased, as erasure {erasure.pk}. The log to apply after a restore is {erasure_log.path()}.")
        if erasure.cleaned_at is None:
            self.stderr.write("Some files or deleted rows are still on disk. The workers clear them within a minute.")
