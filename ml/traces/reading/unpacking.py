"""A file's bytes, through gzip where it is packed, and within the limits."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ml.contract import InputError
from ml.traces.reading.limits import Limits


class Unpacked(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, size: int, limits: Limits) -> None:
        self._file, self._size, self._limits = file, size, limits
        self.is_packed = file.peek(2).startswith(b"\x1f\x8b")
        self._content = gzip.GzipFile(fileobj=file) if self.is_packed else file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._content.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError("The gzip file is damaged or cut short. Pack or download it again.") from None
        self._limits.check_size(self._content.tell())
        self._limits.check_ratio(self._content.tell(), self._file.tell())
        return count

    @property
    def share_read(self) -> float:
        return self._file.tell() / max(self._size, 1)


@contextmanager
def unpack(path: Path, limits: Limits) -> Iterator[Unpacked]:
    size = path.stat().st_size
    limits.check_size(size)
    with path.open("rb") as file:
        yield Unpacked(file, size, limits)
