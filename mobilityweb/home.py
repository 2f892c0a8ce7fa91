"""The folder that holds all state."""

import os
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock


class StartError(Exception):
    """The product cannot start. The message names the cause and the remedy."""


def home_folder() -> Path:
    folder = Path(os.environ.get("MOBILITYWEB_HOME") or platformdirs.user_data_dir("mobilityweb")).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StartError(f"Cannot use {folder}: {error.strerror}. Set MOBILITYWEB_HOME to another folder.") from error
    return folder.resolve()


def secret_key(home: Path) -> str:
    """This installation's own key, made on first use."""
    file = home / "secret-key"
    with FileLock(home / "secret-key.lock"):
        file.touch(mode=0o600)
        if not file.read_text():
            file.write_text(secrets.token_urlsafe(50))
        return file.read_text()
