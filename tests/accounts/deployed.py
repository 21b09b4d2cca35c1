"""The files of docs/deployment.md, moved to a scratch folder and loopback."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import skip_outside_ci
from tests.running import eventually

GUIDE = Path(__file__).parents[2] / "docs" / "deployment.md"


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE.read_text(), re.S)[1]


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or skip_outside_ci(f"{name} is not installed.")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def nginx(folder, tls_port, plain_port, facedb_port):
    """Yields the path of its certificate."""
    certificate = folder / "fullchain.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=localhost",
        "-addext",
    ]
    files = ["subjectAltName=DNS:localhost", "-keyout", folder / "key.pem", "-out", certificate]
    subprocess.run([program("openssl"), *request, *files], check=True, capture_output=True)
    site = block("nginx")
    for there, here in {
        "listen 443": f"listen 127.0.0.1:{tls_port}",
        "listen 80": f"listen 127.0.0.1:{plain_port}",
        ":8000": f":{facedb_port}",
        "faces.example.org": "localhost",
        "/etc/ssl/facedb": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        site = site.replace(there, here)
    scratch = "".join(f"{kind}_temp_path {folder}/t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} http {{ {scratch}\n{site} }}"
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            eventually(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            yield certificate
        finally:
            process.terminate()
