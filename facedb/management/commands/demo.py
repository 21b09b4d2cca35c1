from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver

from facedb.demo import palsy, study, twins
from facedb.jobs.watcher import Watcher
from facedb.management.base import PlainCommand
from facedb.management.serving import add_address, listen, migrate, until_stopped


class Command(PlainCommand):
    help = "Fill a simulated study, then run the web server and its workers until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address(parser)
        parser.add_argument("--faces", type=int, default=60, help="how many to simulate at the first start; default 60")

    def handle(self, *args: Any, host: str, port: int, faces: int, **options: Any) -> None:
        if not 3 <= faces <= 3000:
            raise CommandError("--faces takes 3 to 3000.")
        with until_stopped():
            server, url = listen(host, port)
            migrate()
            demo, accounts = study.open_study()
            with Watcher():
                study.fill(demo, accounts, faces, report=lambda line: print(line, flush=True))
                passwords = study.new_passwords(accounts)
                get_resolver().check()  # loads the pages now, so that the first one is quick
                print(
                    "\nEvery face and annotator in this study is simulated.",
                    f"Data: {settings.DATA_DIR}\n",
                    f"  {'User name':<14}Password (new at each start)",
                    *(f"  {name:<14}{password}" for name, password in passwords.items()),
                    f"\nFaceDB is ready at {url}/  (Ctrl-C stops it)",
                    sep="\n",
                    flush=True,
                )
                palsy.start(accounts, faces)
                twins.start(accounts, faces)
                server.run()
