"""A PostgreSQL and an S3 server of a test's own. Both are reachable from this machine alone."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psycopg

from tests.conftest import skip_outside_ci
from tests.running import eventually


def free_ports(n):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(n)]


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def kill(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Postgres:
    def __init__(self, folder, programs):
        self.folder, self.programs, self.process = folder, programs, None
        self._as = {"cwd": folder} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        if "user" in self._as:
            shutil.chown(folder, "postgres")
        made = [programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(made, check=True, capture_output=True, **self._as)

    def connect(self):
        return psycopg.connect(host=str(self.folder), user="postgres", autocommit=True)

    def start(self):
        eventually(self._is_up)

    def _is_up(self):
        # After a kill it will not start while one of its old processes is left.
        if self.process is None or self.process.poll() is not None:
            command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-c", "listen_addresses="]
            self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
        time.sleep(0.1)
        with suppress(psycopg.OperationalError), self.connect():
            return True

    def kill(self):
        kill(self.process.pid, *descendants(self.process.pid))
        self.process.wait()

    def new_database(self):
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {(name := 'facedb_' + secrets.token_hex(4))}")
        return {"DATABASE_URL": f"postgres://postgres@/{self.folder}/{name}"}


@contextmanager
def postgres(parent=None):
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        skip_outside_ci("PostgreSQL's initdb is not on PATH.")
    with tempfile.TemporaryDirectory(prefix="facedb-postgres-", dir=parent) as folder:
        server = Postgres(Path(folder), Path(found).resolve().parent)
        try:
            server.start()
            yield server
        finally:
            server.process.send_signal(signal.SIGQUIT)
            server.process.wait()


class S3:
    def __init__(self, port):
        import boto3

        self.url, self.key_id, self.secret = f"http://127.0.0.1:{port}", "facedb", secrets.token_hex(16)
        key = {"aws_access_key_id": self.key_id, "aws_secret_access_key": self.secret}
        self.port, self.client = port, boto3.client("s3", "us-east-1", endpoint_url=self.url, **key)

    def is_up(self):
        time.sleep(0.1)
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def new_store(self, bucket="private"):
        """Anyone may read the bucket `public`."""
        with suppress(self.client.exceptions.BucketAlreadyExists, self.client.exceptions.BucketAlreadyOwnedByYou):
            self.client.create_bucket(Bucket=bucket)
        key = {"FACEDB_S3_KEY_ID": self.key_id, "FACEDB_S3_SECRET": self.secret}
        return key | {"FACEDB_S3_URL": f"{self.url}/{bucket}/{secrets.token_hex(4)}"}


@contextmanager
def s3():
    if not (weed := shutil.which("weed")):
        skip_outside_ci("SeaweedFS's `weed` is not on PATH.")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    server = S3(ports["s3.port"])
    identities = [
        {"name": "facedb", "credentials": [{"accessKey": server.key_id, "secretKey": server.secret}]}
        | {"actions": ["Admin", "Read", "Write", "List"]},
        {"name": "anonymous", "actions": ["Read:public"]},
    ]
    with tempfile.TemporaryDirectory(prefix="facedb-s3-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, env=os.environ | {"TMPDIR": folder}, **quiet) as process:
            try:
                eventually(lambda: process.poll() is not None or server.is_up())
                assert process.poll() is None, "SeaweedFS did not start."
                yield server
            finally:
                process.kill()
