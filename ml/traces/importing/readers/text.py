"""Detect a file's encoding, and read it as blocks of lines."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from math import inf

import charset_normalizer

from ml.contract import InputError
from ml.traces.importing.limits import MEGABYTE
from ml.traces.importing.parameters import FileSettings
from ml.traces.importing.readers.upload import Member
from ml.traces.importing.table import NotATableError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ENCODING_SAMPLE_BYTES = 8 * MEGABYTE
HEAD_LINES = 200
HEAD_CHARACTERS = 1_000_000
FIRST_BLOCK_CHARACTERS = 250_000  # a preview wants no more of each file
BLOCK_CHARACTERS = 4_000_000
ENCODING_SETTING = FileSettings.mention("encoding")
NOT_TEXT = (
    "The file is in no known format, nor text in UTF-8, cp1252 or UTF-16 with a byte order mark. "
    f"If it is text, set {ENCODING_SETTING}, such as utf-16-le or cp1251."
)


@dataclass(frozen=True)
class TextFile:
    member: Member
    encoding: str
    notes: list[str]

    def blocks(self, skipped_lines: int = 0) -> Iterator[tuple[str, float]]:
        """Yield blocks of whole lines, ended by line feeds, and the progress. An overlong line is cut."""
        max_length = self.member.limits.line_length + 1
        try:
            with self.member.open() as content, io.TextIOWrapper(io.BufferedReader(content), self.encoding) as text:
                for _ in range(skipped_lines):
                    text.readline(max_length)
                for size in chain([min(FIRST_BLOCK_CHARACTERS, BLOCK_CHARACTERS)], repeat(BLOCK_CHARACTERS)):
                    if not (block := text.read(size) + text.readline(max_length)):
                        return
                    block = block.replace("\ufeff", "").replace("\x1a", "")  # byte order marks, DOS's end of file
                    if self.encoding not in ENCODINGS:
                        block.encode()  # some encodings can spell half a character
                    yield block if block.endswith("\n") else f"{block}\n", content.fraction_read
        except UnicodeError:
            raise InputError(
                f"The file is not {self.encoding} text throughout. "
                f"Set {ENCODING_SETTING}, such as cp1252, or save it as UTF-8."
            ) from None

    def head(self) -> str:
        """The first lines."""
        head = ""
        for block, _ in self.blocks():
            head += block
            if head.count("\n") >= HEAD_LINES or len(head) >= HEAD_CHARACTERS:
                break
        if "\0" in head[:4]:
            raise NotATableError(NOT_TEXT)
        return "".join(f"{line}\n" for line in head.split("\n", HEAD_LINES)[:-1])


def open_text(member: Member, settings: FileSettings) -> TextFile:
    encoding = settings.encoding or _find_encoding(member.start(ENCODING_SAMPLE_BYTES))
    assumed = encoding == "cp1252" and not settings.encoding
    notes = [f"The text was read as cp1252. If names look garbled, set {ENCODING_SETTING}."] if assumed else []
    return TextFile(member, encoding, notes)


def _find_encoding(sample: bytes) -> str:
    if sample.isascii():  # a shortcut, which matters with thousands of files
        return "utf_8"
    line_end = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
    if len(sample) == ENCODING_SAMPLE_BYTES and line_end > 0:
        sample = sample[: line_end + line_end % 2]  # between characters, in one byte or two
    # The first that decodes wins. Ranked by how much they look like prose, tables in UTF-8 can lose to cp1252.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False)
    possible = [encoding for match in matches for encoding in match.could_be_from_charset]
    if not possible:
        raise NotATableError(NOT_TEXT)
    return min(possible, key=ENCODINGS.index)
