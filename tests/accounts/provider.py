"""A small OpenID Connect provider on loopback, whose next ID token a test may spoil."""

import base64
import hashlib
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

CLIENT_ID, CLIENT_SECRET = "facedb", "the-secret-of-the-client"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class Provider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer, self.key, self.grants = f"http://127.0.0.1:{self.server_port}", new_key(), {}

    def approve(self, address, key=None, **claims):
        """Someone signs in at `address`. Returns where the provider sends them."""
        asked, now = dict(parse_qsl(urlsplit(address).query)), int(time.time())
        claims = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 60, "nonce": asked["nonce"]} | claims
        code = f"code-{len(self.grants)}"
        self.grants[code] = asked["code_challenge"], jwt.encode({"alg": "ES256", "kid": "1"}, claims, key or self.key)
        return f"{asked['redirect_uri']}?code={code}&state={asked['state']}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        addresses = {name: f"{issuer}/{name}" for name in ("authorization_endpoint", "token_endpoint", "jwks_uri")}
        about = addresses | {"issuer": issuer, "id_token_signing_alg_values_supported": ["ES256"]}
        self.answer(200, KeySet([self.server.key]).as_dict(private=False) if self.path == "/jwks_uri" else about)

    def do_POST(self):
        given = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge, id_token = self.server.grants[given["code"]]
        proof = base64.urlsafe_b64encode(hashlib.sha256(given["code_verifier"].encode()).digest()).decode().rstrip("=")
        client = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        if (proof, client) != (challenge, f"{CLIENT_ID}:{CLIENT_SECRET}"):
            return self.answer(400, {"error": "invalid_grant"})
        self.answer(200, {"access_token": "unused", "token_type": "Bearer", "id_token": id_token})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


@contextmanager
def running():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01]).start()
        yield provider
        provider.shutdown()
