"""What `serve`, `demo` and `workers` share."""

import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from facedb import limits, machines, schema


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="default 8000; 0 takes any free one")
    parser.add_argument("--host", default="127.0.0.1", help="default 127.0.0.1; for others, set FACEDB_URL too")


def migrate() -> None:
    """Make ready to run, beside other machines that may be starting or at work."""
    machines.check_store()
    with schema.one_at_a_time():
        schema.bring_up_to_date()
    machines.check_fellows()


def listen(host: str, port: int) -> tuple[Any, str]:
    """Take the port before any slow work, and return the server with its address."""
    from waitress import create_server

    from facedb.management.spooling import Channel
    from facedb.wsgi import application

    if not 0 <= port <= 65535:
        raise CommandError("A port is a number from 0 to 65535.")
    try:
        server = create_server(
            application,
            host="127.0.0.1" if host == "localhost" else host,
            port=port,
            threads=8,
            ident="FaceDB",
            max_request_body_size=limits.MAX_FILE_BYTES + 1024**2,
            # Behind the proxy that FACEDB_URL names, every request came by that address's scheme.
            url_scheme="https" if settings.SESSION_COOKIE_SECURE else "http",
            # The request rate is counted by the client's address, which only the proxy is believed about.
            trusted_proxy=settings.PROXY_ADDRESS,
            trusted_proxy_headers={"x-forwarded-for"},
        )
    except (OSError, ValueError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Choose another with --port or --host.") from error
    server.channel_class = Channel
    return server, settings.PUBLIC_URL or f"http://127.0.0.1:{server.effective_port}"


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, a closed terminal and a service manager's stop all end the block quietly, through its clean-up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
    print("Stopped.", file=sys.stderr)
