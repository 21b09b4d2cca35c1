"""Settings. Everything that differs between installations comes from the environment."""

import logging
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from facedb import __version__, limits, locations

django_stubs_ext.monkeypatch()  # lets annotations such as ModelForm[Study] run

env = environ.Env()
PACKAGE_DIR = Path(__file__).parent
DATA_DIR = locations.data_dir()

DEBUG = False
SECRET_KEY = env.str("FACEDB_SECRET_KEY", "") or locations.secret_key(DATA_DIR)

# The address that people type, where a proxy stands in front of the server.
PUBLIC_URL = env.str("FACEDB_URL", "").rstrip("/")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
PROXY_ADDRESS = env.str("FACEDB_PROXY_ADDRESS", "127.0.0.1")
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https://")
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SESSION_COOKIE_SECURE else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
SESSION_COOKIE_AGE = 12 * 3600
IDLE_SECONDS = max(1, round(60 * env.float("FACEDB_IDLE_MINUTES", 30)))
REQUESTS_PER_MINUTE = env.int("FACEDB_REQUESTS_PER_MINUTE", 3000)
SIGN_INS_PER_MINUTE = max(1, REQUESTS_PER_MINUTE // 20)

if SENDS_MAIL := bool(env.str("FACEDB_EMAIL_URL", "")):
    if not PUBLIC_URL:
        raise ImproperlyConfigured("FACEDB_EMAIL_URL needs FACEDB_URL, for the links in the mail.")
    vars().update(env.email_url("FACEDB_EMAIL_URL"))
    DEFAULT_FROM_EMAIL = env.str("FACEDB_EMAIL_FROM", f"facedb@{urlsplit(PUBLIC_URL).hostname}")
    EMAIL_TIMEOUT = 10
OIDC_ISSUER, OIDC_NAME = env.str("FACEDB_OIDC_ISSUER", ""), ""
if OIDC_ISSUER:
    OIDC_NAME = env.str("FACEDB_OIDC_NAME", urlsplit(OIDC_ISSUER).hostname)
    OIDC_CLIENT_ID, OIDC_CLIENT_SECRET = env.str("FACEDB_OIDC_CLIENT_ID"), env.str("FACEDB_OIDC_CLIENT_SECRET")

INSTALLED_APPS = [
    "facedb",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_filters",
    "django_htmx",
    "django_q",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "facedb.views.policy.PolicyMiddleware",
    "facedb.views.addresses.AddressMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "facedb.views.rate.RateMiddleware",
    "facedb.views.idle.IdleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "facedb.views.lock.LockedMiddleware",
    "facedb.views.reading.ReadingMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "facedb.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A checkout keeps them beside the package; a wheel has them inside, where APP_DIRS finds them.
        "DIRS": [] if (PACKAGE_DIR / "templates").is_dir() else [PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["facedb.views.tags", "django.templatetags.static"],
        },
    }
]
FORM_RENDERER = "facedb.views.tags.FormRenderer"

if env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db() | {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "facedb.sqlite3"}}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["CONN_MAX_AGE"] = 60
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        # secure_delete overwrites erased rows instead of leaving them in free pages.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    }
else:
    # PostgreSQL's defaults suit long reports from a spinning disk, and not short queries of many joins on random ids.
    _planner = "jit=off max_parallel_workers_per_gather=0 enable_mergejoin=off work_mem=32MB random_page_cost=1.1"
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("options", "-c " + " -c ".join(_planner.split()))
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ERASURE_LOG = env.str("FACEDB_ERASURE_LOG", "") or DATA_DIR / "erasures.jsonl"
MEDIA_ROOT = DATA_DIR / "files"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
DATA_UPLOAD_MAX_NUMBER_FILES = 1000
DATA_UPLOAD_MAX_NUMBER_FIELDS = limits.MAX_FILES
STORAGES: dict[str, dict[str, object]] = {
    "default": {"BACKEND": "facedb.store.files.AtomicFileStorage"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
# https://HOST/BUCKET, or https://HOST/BUCKET/PREFIX. Only FaceDB's own key is used, and no address is ever handed out.
S3_URL = urlsplit(env.str("FACEDB_S3_URL", "").rstrip("/"))
if S3_URL.path or S3_URL.netloc:
    _bucket, _, _prefix = S3_URL.path[1:].partition("/")
    _key = {"access_key": env.str("FACEDB_S3_KEY_ID", ""), "secret_key": env.str("FACEDB_S3_SECRET", "")}
    if not (S3_URL.scheme in ("http", "https") and _bucket and all(_key.values())):
        raise SystemExit("FACEDB_S3_URL takes https://HOST/BUCKET, and needs FACEDB_S3_KEY_ID and FACEDB_S3_SECRET.")
    if not find_spec("storages"):
        raise SystemExit("FACEDB_S3_URL needs the extra `s3`: pip install 'django-storages[s3]'")
    _where = {"endpoint_url": f"{S3_URL.scheme}://{S3_URL.netloc}", "bucket_name": _bucket, "location": _prefix}
    _where["region_name"] = env.str("FACEDB_S3_REGION", "us-east-1")
    STORAGES["default"] = {"BACKEND": "facedb.store.bucket.BucketStorage", "OPTIONS": _where | _key}
STATIC_URL = "/static/"
_plotly = find_spec("plotly")
assert _plotly and _plotly.origin
STATICFILES_DIRS = [("plotly", Path(_plotly.origin).parent / "package_data")]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "facedb.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25  # hours
# A hospital's staff share one address, so locking by address would let one person lock out everyone.
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
AXES_VERBOSE = False
AXES_DISABLE_ACCESS_LOG = True  # sign-ins are in the audit trail
AXES_SENSITIVE_PARAMETERS = ["username", "ip_address", "code", "new_password1", "new_password2"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]  # asks for locking by address

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "facedb.api.authentication.BearerToken",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["facedb.api.authentication.SignedIn"],
    "DEFAULT_PARSER_CLASSES": [
        "facedb.api.parsers.LimitedJson",
        "rest_framework.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "facedb.api.conventions.Paging",
    "UNICODE_JSON": False,  # an error may quote text that cannot be encoded
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "facedb.api.conventions.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "FaceDB API",
    "DESCRIPTION": "Make a token on your account page, and send it as `Authorization: Bearer TOKEN`.",
    "VERSION": __version__,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "COMPONENT_SPLIT_REQUEST": True,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    # Enumerations stay inline: fields of the same name would otherwise clash.
    "POSTPROCESSING_HOOKS": [],
}

N_WORKERS = max(1, env.int("FACEDB_WORKERS", 2))
# django-q2 only carries a job's id. Attempts, retries and time limits are kept on our own Job rows.
Q_CLUSTER = {
    "name": "facedb",
    "orm": "default",
    "workers": N_WORKERS,
    "queue_limit": 1,
    "ack_failures": True,
    "max_attempts": 1,
    "timeout": 24 * 3600,
    "retry": 7 * 24 * 3600,
    "save_limit": -1,
    "scheduler": False,
    "poll": 0.1,
    "guard_cycle": 0.5,
    "log_level": "WARNING",
    # One training at a time, each in a new process, which gives its memory back.
    "ALT_CLUSTERS": {"training": {"workers": 1, "recycle": 1, "daemonize_workers": False}},
}
JOB_HEARTBEAT_SECONDS = env.float("FACEDB_HEARTBEAT_SECONDS", 5)

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "facedb.logs.Formatter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "waitress.queue": {"level": "ERROR"}},
}
logging.captureWarnings(True)  # they may quote a value too
LANGUAGE_CODE = "en-gb"
USE_I18N = False
TIME_ZONE = env.str("FACEDB_TIME_ZONE", "UTC")
DATETIME_FORMAT = "j M Y, H:i"
DATE_FORMAT = "j M Y"
