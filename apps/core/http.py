"""Helpers for query strings and absolute URLs."""

from django.conf import settings
from django.http import QueryDict

ADDRESS_FILE = "address"  # where the web server last listened


def absolute_url(path: str) -> str:
    """For a link that is read outside the browser: in a terminal, an e-mail or the API."""
    last = settings.HOME / ADDRESS_FILE
    return str(settings.PUBLIC_URL or (last.read_text() if last.exists() else "http://127.0.0.1:8000")) + path


def query_text(query: QueryDict, name: str) -> str:
    """A query parameter without surrounding spaces or NUL, which PostgreSQL refuses."""
    return str(query.get(name, "")).replace("\0", "").strip()
