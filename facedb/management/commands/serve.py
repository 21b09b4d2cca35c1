from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.urls import reverse

from facedb.actions.accounts import setup_key
from facedb.jobs.watcher import Watcher
from facedb.management.base import PlainCommand
from facedb.management.serving import add_address, listen, migrate, until_stopped
from facedb.models import User


class Command(PlainCommand):
    help = "Bring the database up to date, then run the web server and its workers until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address(parser)
        parser.add_argument("--no-workers", action="store_true", help="serve pages alone; `facedb workers` runs jobs")

    def handle(self, *args: Any, host: str, port: int, no_workers: bool, **options: Any) -> None:
        with until_stopped():
            server, url = listen(host, port)
            migrate()
            with Watcher(with_workers=not no_workers):
                lines = [f"Data: {settings.DATA_DIR}"]
                setup = reverse("first-account", args=[setup_key()])
                if not User.objects.exists():
                    lines.append(f"Make the first account at {url}{setup}")
                print(*lines, f"FaceDB is ready at {url}/  (Ctrl-C stops it)", sep="\n", flush=True)
                server.run()
