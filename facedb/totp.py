"""Time-based one-time passwords (RFC 6238), with the settings that every authenticator app reads.

A secret is passed around sealed: encrypted under the installation's secret key, which is not in the database.
"""

import secrets
from base64 import b32encode, urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.utils.crypto import constant_time_compare, salted_hmac

STEP_SECONDS = 30


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("facedb.totp", "", algorithm="sha256").digest()))


def _generator(sealed: str) -> TOTP:
    return TOTP(_cipher().decrypt(sealed), 6, SHA1(), STEP_SECONDS)


def new_secret() -> str:
    return seal(secrets.token_bytes(20))


def seal(secret: bytes) -> str:
    return _cipher().encrypt(secret).decode()


def for_apps(sealed: str, username: str) -> tuple[str, str]:
    """The address for a QR code, and the key for typing."""
    return _generator(sealed).get_provisioning_uri(username, "FaceDB"), b32encode(_cipher().decrypt(sealed)).decode()


def step_of(sealed: str, code: str, now: float) -> int | None:
    """The step to which the code belongs, if that is the current one or next to it: phones' clocks drift."""
    try:
        generator = _generator(sealed)
    except InvalidToken:  # the secret key has changed; recovery codes still work
        return None
    current = int(now // STEP_SECONDS)
    steps = (current + 1, current, current - 1)
    return next((step for step in steps if constant_time_compare(generator.generate(step * STEP_SECONDS), code)), None)
