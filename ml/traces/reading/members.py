"""The files of an upload, within the limits. A member's name is only ever a label: no path is made from it."""

import gzip
import io
import os
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import IO, Any

from ml.contract import InputError
from ml.traces.reading.limits import MEGABYTE, Limits

GZIP = b"\x1f\x8b"
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # workbooks and other office documents are zips too
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "_success", "_metadata", "_common_metadata"}
DIRECTORY_BYTES_A_MEMBER = 300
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
    _sizes: dict[str, int] = field(default_factory=dict)
    _expanded: set[str] = field(default_factory=set)

    def count(self, name: str, size: int) -> None:
        """Raise a member's size, as far as it is known."""
        if (growth := size - self._sizes.get(name, 0)) > 0:
            self._sizes[name] = size
            self.unpacked += growth
            self.limits.check_size(self.unpacked)
            self.limits.check_ratio(self.unpacked, self.uploaded)

    def count_expanded(self, name: str, size: int) -> None:
        """For Parquet, whose own encodings reach any ratio in honest files."""
        if name not in self._expanded:
            self._expanded.add(name)
            self.expanded += size
            self.limits.check_size(self.expanded)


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


@dataclass(frozen=True)
class Upload:
    members: list[Member]  # in the order of their names
    passed_over: dict[str, str]


def list_members(path: Path, limits: Limits) -> Upload:
    """``path`` is a file or a folder. Zips are looked into, and nothing is unpacked yet."""
    passed_over: dict[str, str] = {}
    files = _files_in(path, limits, passed_over) if path.is_dir() else {_printable(path.name): path}
    allowance = Allowance(limits, sum(file.stat().st_size for file in files.values()))
    limits.check_size(allowance.uploaded)
    open_archive = lru_cache(maxsize=4)(partial(open_zip, limits=limits))  # an upload may be thousands of zips
    members: dict[str, Member] = {}

    def add(member: Member) -> None:
        if member.name in members:
            raise InputError(f"The upload holds two files named '{member.name}'. Pack it again with one of them.")
        members[member.name] = member
        limits.check_members(len(members) + len(passed_over))
        allowance.count(member.name, member.size)

    def open_entry(file: Path, entry: zipfile.ZipInfo) -> IO[bytes]:
        return open_archive(file).open(entry)

    for name, file in files.items():
        with blaming(name, len(files) > 1):
            if not _is_zip(file) or DOCUMENT_PARTS & set(open_archive(file).namelist()):
                add(Member(name, file.stat().st_size, allowance, partial(_open_file, file), file))
                continue
            for entry in open_archive(file).infolist():
                inner = f"{name}/{_entry_name(entry)}" if len(files) > 1 else _entry_name(entry)
                if inner.endswith("/"):
                    continue
                if reason := _why_junk(inner, stat.S_ISLNK(entry.external_attr >> 16)):
                    passed_over[inner] = reason
                else:
                    check_entry(entry, limits)
                    add(Member(inner, entry.file_size, allowance, partial(open_entry, file, entry)))
    if not members:
        raise InputError("The upload holds no files with data. Pack or choose them again.")
    return Upload([members[name] for name in sorted(members)], passed_over)


@contextmanager
def blaming(name: str, among_several: bool = True) -> Iterator[None]:
    """Say which of several files a message is about."""
    try:
        yield
    except InputError as error:
        if among_several:
            error.args = (f"{name}: {error}", *error.args[1:])
        raise


def open_zip(path: Path, limits: Limits) -> zipfile.ZipFile:
    try:
        with path.open("rb") as file:  # ZipFile would list millions of members before it let us count them
            if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
                count, directory_bytes = end[4:6]
                limits.check_members(max(count, directory_bytes // DIRECTORY_BYTES_A_MEMBER))
        return zipfile.ZipFile(path)
    except (*DAMAGE, OSError, ValueError, NotImplementedError):
        raise InputError("The zip archive or workbook is damaged or cut short. Save or download it again.") from None


def check_entry(entry: zipfile.ZipInfo, limits: Limits) -> None:
    """zipfile yields no more than an entry's stated size, so that size can be trusted."""
    if entry.flag_bits & 0x41:
        raise InputError("The zip archive is encrypted. Pack it again without a password.")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 0x20:
        raise InputError(
            "The zip archive uses a method other than Deflate, as Windows does for large files. "
            "Upload its files unpacked or gzipped."
        )
    limits.check_ratio(entry.file_size, entry.compress_size)


def _files_in(folder: Path, limits: Limits, passed_over: dict[str, str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    waiting = [folder]
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                name = _printable(Path(entry.path).relative_to(folder).as_posix())
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(Path(entry.path))
                elif reason := _why_junk(name, not entry.is_file(follow_symlinks=False)):
                    passed_over[name] = reason
                else:
                    files[name] = Path(entry.path)
                limits.check_members(len(files) + len(passed_over))
    return files


def _why_junk(name: str, is_link: bool) -> str | None:
    *folders, last = name.split("/")
    if is_link:
        return "It is a link to another file"
    is_hidden = last.startswith((".", "~$")) or {"__MACOSX", ".git", ".ipynb_checkpoints"} & set(folders)
    return "It is a hidden or system file" if is_hidden or last.lower() in SYSTEM_FILES else None


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in ZIP


def _entry_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
