"""Waitress holds a request's body in a temporary file. Where that disk is full it would hang up; this says why."""

import json
from contextlib import suppress

from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

from facedb import outages


class Spool(OverflowableBuffer):
    is_full = False

    def append(self, data: bytes) -> None:
        """The rest is read and dropped, since a browser shows no answer until it has sent everything."""
        try:
            if not self.is_full:
                super().append(data)
        except OSError:
            self.is_full = True
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            super().close()


class DiskFull:
    def to_response(self, ident: str | None = None) -> tuple[str, list[tuple[str, str]], bytes]:
        body = json.dumps({"detail": outages.DISK_FULL}).encode()
        return "507 Insufficient Storage", [("Content-Type", "application/json")], body


class Parser(HTTPRequestParser):
    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is not None:
            self.body_rcv.buf = Spool(self.adj.inbuf_overflow)

    def received(self, data: bytes) -> int:
        n_bytes = super().received(data)
        if self.completed and self.body_rcv is not None and self.body_rcv.buf.is_full:
            self.error = DiskFull()
        return n_bytes


class Channel(HTTPChannel):
    parser_class = Parser
