"""How much one import may read. These are the operator's to set, so they come from the environment."""

import os
from dataclasses import dataclass
from typing import Self

from ml.contract import InputError

MEGABYTE = 2**20
HARMLESS_BYTES = 32 * MEGABYTE  # below this, any ratio is cheap to read


@dataclass(frozen=True)
class Limits:
    line_length: int = 100_000
    unpacked_mb: int = 50_000
    packing_ratio: int = 200
    members: int = 200_000
    workbook_mb: int = 1_000
    json_depth: int = 50

    @classmethod
    def from_environment(cls) -> Self:
        variables = {name: f"MOBILITYWEB_MAX_{name.upper()}" for name in cls.__dataclass_fields__}
        return cls(**{name: int(os.environ[key]) for name, key in variables.items() if os.environ.get(key)})

    def check_size(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.unpacked_mb * MEGABYTE:
            raise self._past("unpacked_mb", "The file holds more than {} MB once unpacked. Split it")

    def is_too_dense(self, unpacked_bytes: int, packed_bytes: int) -> bool:
        return unpacked_bytes > max(HARMLESS_BYTES, packed_bytes * self.packing_ratio)

    def check_ratio(self, unpacked_bytes: int, packed_bytes: int) -> None:
        if self.is_too_dense(unpacked_bytes, packed_bytes):
            problem = "The file unpacks to more than {} times its size, which traces do not."
            raise self._past("packing_ratio", f"{problem} Import it unpacked or as CSV")

    def check_members(self, count: int) -> None:
        if count > self.members:
            raise self._past("members", "The upload holds more than {} files. Join them into fewer")

    def check_workbook(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.workbook_mb * MEGABYTE:
            raise self._past("workbook_mb", "The workbook holds more than {} MB once unpacked. Save its table as CSV")

    def check_depth(self, depth: int) -> None:
        if depth > self.json_depth:
            raise self._past("json_depth", "The JSON is nested more than {} levels deep. Flatten it")

    def check_value(self, column: str, length: int) -> None:
        if length > self.line_length:
            words = "has a value longer than {} characters. Shorten it"
            raise self._past("line_length", words, f"The column '{column[:60]}' ")

    def line_too_long(self, line: int) -> InputError:
        words = "is longer than {} characters. Check that the file is a table with one record a line"
        return self._past("line_length", words, f"Line {line:,} ")

    def _past(self, limit: str, words: str, subject: str = "") -> InputError:
        words = words.format(f"{getattr(self, limit):,}")
        return InputError(f"{subject}{words}, or have MOBILITYWEB_MAX_{limit.upper()} raised.")
