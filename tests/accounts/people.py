"""What a person does to get in."""

import base64
import hmac
import re
import time

from django.test import Client

from tests.cast import PASSWORD

NEW_PASSWORD = "another long password"
CHOICE = {"new_password1": NEW_PASSWORD, "new_password2": NEW_PASSWORD}
PAGE = {"Accept": "text/html"}


def is_in(client):
    return client.get("/signed-in/").json()["user"] is not None


def sign_in(username, password=PASSWORD, code=None):
    client = Client()
    client.post("/sign-in/", {"username": username, "password": password})
    if code:
        client.post("/sign-in/code/", {"code": code})
    return client


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def app_code(key, steps_ahead=0):
    """An authenticator app, written from RFC 4226 and 6238 alone."""
    mac = hmac.digest(base64.b32decode(key), (int(time.time() // 30) + steps_ahead).to_bytes(8), "sha1")
    return f"{(int.from_bytes(mac[mac[-1] & 15 :][:4]) & 0x7FFFFFFF) % 10**6:06}"


def enrol(client):
    """Turn two-factor sign-in on. Returns the app's key and the recovery codes."""
    key = re.search(r'id="key">(.*?)<', client.get("/account/two-factor/").text)[1].replace(" ", "")
    done = client.post("/account/two-factor/", {"part": "on", "code": app_code(key), "password": PASSWORD})
    return key, done.context["codes"]
