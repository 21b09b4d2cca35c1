"""Where an installation keeps its data, and the secret that lives there."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

SECRET_FILE = "secret-key"


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "facedb"


def data_dir() -> Path:
    folder = Path(os.environ.get("FACEDB_DATA_DIR") or default_data_dir()).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key(folder: Path) -> str:
    """Return the installation's secret, made at first use and readable by its owner alone."""
    path = folder / SECRET_FILE
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            # A link appears whole or not at all, so processes that start together agree on one secret.
            os.link(draft.name, path)
    return path.read_text().strip()


def replace_secret(folder: Path, secret: str) -> None:
    """The one before it is kept, in case another installation still used this folder."""
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
        draft.write(secret)
        draft.flush()
        os.fsync(draft.fileno())
    with suppress(FileNotFoundError):
        (folder / SECRET_FILE).rename(folder / f"{SECRET_FILE}.replaced-{secrets.token_hex(4)}")
    Path(draft.name).replace(folder / SECRET_FILE)
