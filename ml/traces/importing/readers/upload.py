"""The files of an upload, in its folders and zips, read within the limits."""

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
from ml.traces.importing.limits import MEGABYTE, ImportLimits

GZIP = b"\x1f\x8b"
START_BYTES = 4096
ARCHIVE_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, zipfile.BadZipFile)
DAMAGED = "The packed file is damaged or cut short. Pack or download it again."

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # workbooks and other office documents are zips too
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "_success", "_metadata", "_common_metadata"}
DIRECTORY_BYTES_PER_MEMBER = 300


@dataclass
class SizeBudget:
    """The total unpacked size of an upload's members, checked against the limits as it grows."""

    limits: ImportLimits
    uploaded: int = 0
    unpacked: int = 0
    read: int = 0  # bytes, counting those that were read twice
    expanded: int = 0
    rows: int = 0
    _sizes: dict[str, int] = field(default_factory=dict)
    _expanded: set[str] = field(default_factory=set)

    def count(self, name: str, size: int) -> None:
        """Record that a member unpacks to at least ``size`` bytes."""
        if (growth := size - self._sizes.get(name, 0)) > 0:
            self._sizes[name] = size
            self.unpacked += growth
            self.limits.check_size(self.unpacked)
            self.limits.check_ratio(self.unpacked, self.uploaded)

    def count_expanded(self, name: str, size: int, rows: int) -> None:
        """Count a Parquet file. Ordinary ones compress so well that the ratio counts a row as one byte."""
        if name not in self._expanded:
            self._expanded.add(name)
            self.expanded, self.rows = self.expanded + size, self.rows + rows
            self.limits.check_size(self.expanded)
            self.limits.check_ratio(self.rows, self.uploaded)


@dataclass(frozen=True)
class Member:
    """One file of an upload. Its name is only a label: no path is ever made from it."""

    name: str  # with slashes, from the top of the upload
    size: int  # as stored, before gzip is undone
    budget: SizeBudget
    open_stored: Callable[[], IO[bytes]]
    path: Path | None = None  # None inside a zip

    @property
    def limits(self) -> ImportLimits:
        return self.budget.limits

    @cached_property
    def name_without_gz(self) -> PurePosixPath:
        return PurePosixPath(self.name[:-3] if self.name.lower().endswith(".gz") else self.name)

    @property
    def suffix(self) -> str:
        return self.name_without_gz.suffix.lower()

    @contextmanager
    def open(self) -> Iterator["MemberStream"]:
        try:
            stored = self.open_stored()
        except (*ARCHIVE_ERRORS, OSError, ValueError):
            raise InputError(DAMAGED) from None
        with stored:
            yield MemberStream(self, stored)

    def start(self, size: int = START_BYTES) -> bytes:
        with self.open() as content:
            return content.read(size)

    def on_disk(self, scratch: Path) -> Path:
        """A path for formats that need random access: the file itself, or an unpacked copy."""
        with self.open() as content:
            if self.path and not content.is_gzipped:
                return self.path
            with NamedTemporaryFile(dir=scratch, delete=False) as copy:
                shutil.copyfileobj(content, copy, MEGABYTE)
            return Path(copy.name)


class MemberStream(io.RawIOBase):
    """A member's bytes, decompressed if it is gzipped."""

    def __init__(self, member: Member, stored: Any) -> None:
        self._member, self._stored = member, stored
        try:
            self.is_gzipped = stored.peek(2).startswith(GZIP)
        except ARCHIVE_ERRORS:
            raise InputError(DAMAGED) from None
        self._unpacked = gzip.GzipFile(fileobj=stored) if self.is_gzipped else stored

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        try:
            data = self._unpacked.read(size)
        except ARCHIVE_ERRORS:
            raise InputError(DAMAGED) from None
        self._member.budget.read += len(data)
        if self.is_gzipped:
            self._member.limits.check_ratio(self._unpacked.tell(), self._stored.tell())
            self._member.budget.count(self._member.name, self._unpacked.tell())
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    @property
    def fraction_read(self) -> float:
        return self._stored.tell() / max(self._member.size, 1)


@dataclass(frozen=True)
class UploadListing:
    members: list[Member]  # in the order of their names
    skipped: dict[str, str]


def list_members(path: Path, limits: ImportLimits) -> UploadListing:
    """List the files in a file or a folder, including those inside zips. Nothing is unpacked yet."""
    skipped: dict[str, str] = {}
    files = _files_in(path, limits, skipped) if path.is_dir() else {_printable(path.name): path}
    budget = SizeBudget(limits, sum(file.stat().st_size for file in files.values()))
    limits.check_size(budget.uploaded)
    open_archive = lru_cache(maxsize=4)(partial(open_zip, limits=limits))  # an upload may be thousands of zips
    members: dict[str, Member] = {}

    def add(member: Member) -> None:
        if member.name in members:
            raise InputError(f"The upload holds two files named '{member.name}'. Pack it again with one of them.")
        members[member.name] = member
        limits.check_members(len(members) + len(skipped))
        budget.count(member.name, member.size)

    def open_entry(file: Path, entry: zipfile.ZipInfo) -> IO[bytes]:
        return open_archive(file).open(entry)

    for name, file in files.items():
        with prefix_errors(name, len(files) > 1):
            if not _is_zip(file) or DOCUMENT_PARTS & set(open_archive(file).namelist()):
                add(Member(name, file.stat().st_size, budget, partial(_open_file, file), file))
                continue
            for entry in open_archive(file).infolist():
                inner = f"{name}/{_entry_name(entry)}" if len(files) > 1 else _entry_name(entry)
                if inner.endswith("/"):
                    continue
                if reason := _junk_reason(inner, stat.S_ISLNK(entry.external_attr >> 16)):
                    skipped[inner] = reason
                else:
                    check_entry(entry, limits)
                    add(Member(inner, entry.file_size, budget, partial(open_entry, file, entry)))
    if not members:
        raise InputError("The upload holds no files with data. Pack or choose them again.")
    return UploadListing([members[name] for name in sorted(members)], skipped)


@contextmanager
def prefix_errors(name: str, enabled: bool = True) -> Iterator[None]:
    """Prefix the message of any InputError with ``name``, to say which of several files it is about."""
    try:
        yield
    except InputError as error:
        if enabled:
            error.args = (f"{name}: {error}", *error.args[1:])
        raise


def open_zip(path: Path, limits: ImportLimits) -> zipfile.ZipFile:
    try:
        with path.open("rb") as file:  # ZipFile would list millions of members before it let us count them
            if end := zipfile._EndRecData(file):  # type: ignore[attr-defined]
                count, directory_bytes = end[4:6]
                limits.check_members(max(count, directory_bytes // DIRECTORY_BYTES_PER_MEMBER))
        return zipfile.ZipFile(path)
    except (*ARCHIVE_ERRORS, OSError, ValueError, NotImplementedError):
        raise InputError("The zip archive or workbook is damaged or cut short. Save or download it again.") from None


def check_entry(entry: zipfile.ZipInfo, limits: ImportLimits) -> None:
    """Refuse a zip entry that cannot or should not be read. zipfile yields no more than the stated size."""
    if entry.flag_bits & 0x41:
        raise InputError("The zip archive is encrypted. Pack it again without a password.")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 0x20:
        raise InputError(
            "The zip archive uses a method other than Deflate, as Windows does for large files. "
            "Upload its files unpacked or gzipped."
        )
    limits.check_ratio(entry.file_size, entry.compress_size)


def _files_in(folder: Path, limits: ImportLimits, skipped: dict[str, str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    folders = [folder]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                name = _printable(Path(entry.path).relative_to(folder).as_posix())
                if entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry.path))
                elif reason := _junk_reason(name, not entry.is_file(follow_symlinks=False)):
                    skipped[name] = reason
                else:
                    files[name] = Path(entry.path)
                limits.check_members(len(files) + len(skipped))
    return files


def _junk_reason(name: str, is_link: bool) -> str | None:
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
