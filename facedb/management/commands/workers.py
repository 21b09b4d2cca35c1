import threading
from typing import Any

from facedb.jobs.watcher import Watcher
from facedb.management.base import PlainCommand
from facedb.management.serving import migrate, until_stopped


class Command(PlainCommand):
    help = "Run workers alone until Ctrl-C. They need the server's database, file store and secret."

    def handle(self, *args: Any, **options: Any) -> None:
        with until_stopped():
            migrate()
            with Watcher():
                print("The workers are running.  (Ctrl-C stops them)", flush=True)
                threading.Event().wait()
