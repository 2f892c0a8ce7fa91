"""One file of an upload, read within the limits. Its name is only ever a label: no path is made from it."""

import gzip
import io
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any

from ml.contract import InputError
from ml.traces.importing.limits import MEGABYTE, Limits

GZIP = b"\x1f\x8b"
START_BYTES = 4096
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile)
DAMAGED = "The packed file is damaged or cut short. Pack or download it again."


@dataclass
class Allowance:
    """What the members of one upload unpack to, all together."""

    limits: Limits
    uploaded: int = 0
    unpacked: int = 0
    read: int = 0  # bytes, counting those that were read twice
    expanded: int = 0
    rows: int = 0
    _sizes: dict[str, int] = field(default_factory=dict)
    _expanded: set[str] = field(default_factory=set)

    def count(self, name: str, size: int) -> None:
        """Raise a member's size, as far as it is known."""
        if (growth := size - self._sizes.get(name, 0)) > 0:
            self._sizes[name] = size
            self.unpacked += growth
            self.limits.check_size(self.unpacked)
            self.limits.check_ratio(self.unpacked, self.uploaded)

    def count_expanded(self, name: str, size: int, rows: int) -> None:
        """For Parquet, whose own encodings reach such ratios in honest files that a row counts as one byte."""
        if name not in self._expanded:
            self._expanded.add(name)
            self.expanded, self.rows = self.expanded + size, self.rows + rows
            self.limits.check_size(self.expanded)
            self.limits.check_ratio(self.rows, self.uploaded)


@dataclass(frozen=True)
class Member:
    name: str  # with slashes, from the top of the upload
    size: int  # as stored, before gzip is undone
    allowance: Allowance
    open_stored: Callable[[], IO[bytes]]
    path: Path | None = None  # None inside a zip

    @property
    def limits(self) -> Limits:
        return self.allowance.limits

    @cached_property
    def plain_name(self) -> PurePosixPath:
        return PurePosixPath(self.name[:-3] if self.name.lower().endswith(".gz") else self.name)

    @property
    def suffix(self) -> str:
        return self.plain_name.suffix.lower()

    @contextmanager
    def open(self) -> Iterator["Content"]:
        try:
            stored = self.open_stored()
        except (*DAMAGE, OSError, ValueError):
            raise InputError(DAMAGED) from None
        with stored:
            yield Content(self, stored)

    def start(self, size: int = START_BYTES) -> bytes:
        with self.open() as content:
            return content.read(size)

    def on_disk(self, scratch: Path) -> Path:
        """For formats that are not read from start to end. The file itself where it is not packed, else a copy."""
        with self.open() as content:
            if self.path and not content.is_gzipped:
                return self.path
            with NamedTemporaryFile(dir=scratch, delete=False) as copy:
                shutil.copyfileobj(content, copy, MEGABYTE)
            return Path(copy.name)


class Content(io.RawIOBase):
    """A member's bytes, through gzip where it is packed."""

    def __init__(self, member: Member, stored: Any) -> None:
        self._member, self._stored = member, stored
        try:
            self.is_gzipped = stored.peek(2).startswith(GZIP)
        except DAMAGE:
            raise InputError(DAMAGED) from None
        self._unpacked = gzip.GzipFile(fileobj=stored) if self.is_gzipped else stored

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        try:
            data = self._unpacked.read(size)
        except DAMAGE:
            raise InputError(DAMAGED) from None
        self._member.allowance.read += len(data)
        if self.is_gzipped:
            self._member.limits.check_ratio(self._unpacked.tell(), self._stored.tell())
            self._member.allowance.count(self._member.name, self._unpacked.tell())
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    @property
    def share_read(self) -> float:
        return self._stored.tell() / max(self._member.size, 1)


@contextmanager
def blaming(name: str, among_several: bool = True) -> Iterator[None]:
    """Say which of several files a message is about."""
    try:
        yield
    except InputError as error:
        if among_several:
            error.args = (f"{name}: {error}", *error.args[1:])
        raise
