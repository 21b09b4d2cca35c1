"""The real settings, on a scratch folder and with a fast password hash."""

import atexit
import os
import shutil
import tempfile

os.environ["FACEDB_DATA_DIR"] = _scratch = tempfile.mkdtemp(prefix="facedb-test-")
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)

from facedb.settings import *  # noqa: E402, F403
from facedb.settings import DATA_DIR, DATABASES  # noqa: E402

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
REQUESTS_PER_MINUTE = SIGN_INS_PER_MINUTE = 10**6  # tests ask faster than people
WHITENOISE_AUTOREFRESH = True  # or every test client lists the static files anew
DATABASES["default"]["CONN_MAX_AGE"] = 0
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, as in production: threads and locks behave otherwise in memory.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
