import os
import signal
import sys
from typing import Any

from facedb.management.base import PlainCommand


class Command(PlainCommand):
    help = "The django-q2 cluster, as the watcher starts it. Use `facedb workers` instead."

    def handle(self, *args: Any, **options: Any) -> None:
        from django_q.cluster import Cluster

        if os.getpgrp() != os.getpid():
            os.setpgid(0, 0)
        Cluster().start()
        # The watcher holds the other end of standard input. If it is killed, no worker may outlive it.
        while os.read(sys.stdin.fileno(), 1):
            pass
        os.killpg(os.getpid(), signal.SIGKILL)
