"""An installation that a test runs as its administrator would: by commands, and over HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path

import urllib3

from tests.operations.servers import descendants, free_ports, kill
from tests.running import eventually

ROOT = Path(__file__).parents[2]
PASSPHRASE = "a long test passphrase"
# Workers that have it on their path use a stand-in for the 3D model, which needs no torch.
PLANTED = {"PYTHONPATH": f"{Path(__file__).parent / 'planted'}{os.pathsep}{ROOT}"}


class Service:
    def __init__(self, command, environment, log):
        self.command, self.environment, self.log = command, environment, log
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.environment, stdout=log, stderr=log)

    def kill(self):
        """As a power cut would: with its workers, and with no time to clean up."""
        if self.process.poll() is None:
            own = descendants(self.process.pid)
            # A cluster is a process group, and may just be forking.
            kill(self.process.pid, *(-pid for pid in own), *own)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()


class Installation:
    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.data, self.services = folder, folder / "data", []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("FACEDB_", "DATABASE_URL", "DJANGO_"))}
        self.environment = inherited | {
            "FACEDB_DATA_DIR": str(self.data),
            "FACEDB_BACKUP_PASSPHRASE": PASSPHRASE,
            "FACEDB_REQUESTS_PER_MINUTE": "1000000",
            **{name: str(value) for name, value in settings.items()},
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for service in self.services:
            service.stop()

    def run(self, *arguments, module="facedb", fails=False):
        """Return all that the command printed."""
        command = [sys.executable, "-m", module, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == fails, done.stdout + done.stderr
        assert not fails or "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    def inside(self, *arguments):
        """Call a function of `inside.py` in a process that has this installation's settings."""
        printed = self.run(*arguments, module="tests.operations.inside")
        return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))

    def start(self, *arguments, **settings):
        """With a bucket, each process is a machine of its own, and shares no folder with the others."""
        name = f"machine-{len(self.services)}"
        own = {"FACEDB_DATA_DIR": str(self.folder / name)} if "FACEDB_S3_URL" in self.environment else {}
        command = [sys.executable, "-m", "facedb", *arguments]
        self.services.append(Service(command, self.environment | own | settings, self.folder / f"{name}.log"))
        return self.services[-1]

    def serve(self, *options, **settings):
        (port,) = free_ports(1)
        service = self.start("serve", "--port", str(port), *options, **settings)
        service.url = f"http://127.0.0.1:{port}"
        return service

    def wait_until_ready(self):
        for service in self.services:
            eventually(lambda each=service: each.process.poll() is not None or "Ctrl-C" in each.log.read_text())
            assert service.process.poll() is None, service.log.read_text()

    def logs(self):
        return "".join(service.log.read_text() for service in self.services)


def ask(server, token, method, path, **body):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return urllib3.request(method, server.url + path, headers=headers, retries=False, timeout=120, **body)
