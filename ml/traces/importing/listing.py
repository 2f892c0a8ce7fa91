"""Which files an upload holds, in its folders and its zips."""

import os
import stat
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from ml.contract import InputError
from ml.traces.importing.limits import Limits
from ml.traces.importing.members import DAMAGE, Allowance, Member, blaming

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # workbooks and other office documents are zips too
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "_success", "_metadata", "_common_metadata"}
DIRECTORY_BYTES_A_MEMBER = 300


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
