"""Lists come in pages that are cut by id, so that rows which arrive meanwhile are neither repeated nor skipped."""

from collections.abc import Callable
from typing import Annotated, Any

from ninja.pagination import CursorPagination, paginate
from pydantic import StringConstraints

PAGE_ROWS = 100
MAX_PAGE_ROWS = 500

Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]  # a filter's; PostgreSQL refuses a NUL


def paginated(ordering: str = "-pk") -> Callable[..., Any]:
    return paginate(CursorPagination, ordering=(ordering,), page_size=PAGE_ROWS, max_page_size=MAX_PAGE_ROWS)
