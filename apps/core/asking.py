from django.http import QueryDict


def asked(query: QueryDict, name: str) -> str:
    """A text of a page's query. PostgreSQL refuses NUL, and no id or name holds one."""
    return str(query.get(name, "")).replace("\0", "").strip()
