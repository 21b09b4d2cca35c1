import os
import re
import subprocess
import sys

import pytest
import requests

from tests.accounts.deployed import block, free_port, nginx, program
from tests.cast import PASSWORD
from tests.running import server

pytestmark = pytest.mark.operations


def test_the_deployment_check_is_clean_with_the_guides_settings_and_not_without_tls(tmp_path, monkeypatch):
    monkeypatch.delenv("DJANGO_ALLOW_ASYNC_UNSAFE", raising=False)  # browser tests set it
    text = re.sub("/var/run/postgresql|/var/lib/facedb", str(tmp_path), block("properties"))
    documented = dict(line.split("=", 1) for line in text.split())

    def check(**changed):
        command = [sys.executable, "-m", "facedb", "check", "--deploy", "--fail-level", "WARNING"]
        environment = os.environ | documented | changed
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    clean = check()
    assert clean.stdout == "System check identified no issues (1 silenced).\n", clean.stderr
    assert "SESSION_COOKIE_SECURE" in check(FACEDB_URL="http://faces.example.org").stderr


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "facedb@serve.service"
    unit.write_text(block("ini").replace("/opt/facedb", sys.prefix))
    verified = subprocess.run([program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")


def test_signing_in_through_the_guides_proxy(tmp_path, monkeypatch):
    tls_port, plain_port, port = free_port(), free_port(), free_port()
    site = f"https://localhost:{tls_port}"
    monkeypatch.setenv("FACEDB_URL", site)
    monkeypatch.setenv("FACEDB_REQUESTS_PER_MINUTE", "60")
    with (
        server("serve", tmp_path, "--no-workers", "--port", str(port)) as printed,
        nginx(tmp_path, tls_port, plain_port, port) as certificate,
        requests.Session() as browser,
    ):
        browser.trust_env, browser.verify, browser.headers["Origin"] = False, str(certificate), site

        def submit(url, **fields):
            return browser.post(url, fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})

        first = re.search(r"first account at (\S+)", printed)[1]
        browser.get(first)
        submit(first, username="ada", password1=PASSWORD, password2=PASSWORD)
        assert submit(f"{site}/sign-out/").url == f"{site}/sign-in/"
        home = submit(f"{site}/sign-in/", username="ada", password=PASSWORD)

        assert "Your studies" in home.text and "max-age=31536000" in home.headers["Strict-Transport-Security"]
        assert {cookie.name: cookie.secure for cookie in browser.cookies} == {"csrftoken": True, "sessionid": True}
        plain = browser.get(f"http://localhost:{plain_port}/account/", allow_redirects=False)
        assert plain.headers["Location"] == "https://localhost/account/"

        # A client cannot buy itself more tries by naming another address. Three are allowed in each of two minutes.
        statuses = []
        for n in range(7):
            browser.headers["X-Forwarded-For"] = f"192.0.2.{n}"
            statuses.append(submit(f"{site}/password/").status_code)
        assert 429 in statuses
    assert "first-account" not in (tmp_path / "facedb.log").read_text()
