"""Limits on what one import may read. The operator sets them in the environment."""

import os
from dataclasses import dataclass
from typing import Self

from ml.contract import InputError

MEGABYTE = 2**20
RATIO_EXEMPT_BYTES = 32 * MEGABYTE  # below this, any ratio is cheap to read


@dataclass(frozen=True)
class ImportLimits:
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
            raise self._exceeded("unpacked_mb", "The file holds more than {} MB once unpacked. Split it")

    def is_too_dense(self, unpacked_bytes: int, packed_bytes: int) -> bool:
        return unpacked_bytes > max(RATIO_EXEMPT_BYTES, packed_bytes * self.packing_ratio)

    def check_ratio(self, unpacked_bytes: int, packed_bytes: int) -> None:
        if self.is_too_dense(unpacked_bytes, packed_bytes):
            problem = "The file unpacks to more than {} times its size, which traces do not."
            raise self._exceeded("packing_ratio", f"{problem} Import it unpacked or as CSV")

    def check_members(self, count: int) -> None:
        if count > self.members:
            raise self._exceeded("members", "The upload holds more than {} files. Join them into fewer")

    def check_workbook(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.workbook_mb * MEGABYTE:
            raise self._exceeded(
                "workbook_mb", "The workbook holds more than {} MB once unpacked. Save its table as CSV"
            )

    def check_depth(self, depth: int) -> None:
        if depth > self.json_depth:
            raise self._exceeded("json_depth", "The JSON is nested more than {} levels deep. Flatten it")

    def check_value(self, column: str, length: int) -> None:
        if length > self.line_length:
            message = "has a value longer than {} characters. Shorten it"
            raise self._exceeded("line_length", message, f"The column '{column[:60]}' ")

    def line_too_long(self, line: int) -> InputError:
        message = "is longer than {} characters. Check that the file is a table with one record a line"
        return self._exceeded("line_length", message, f"Line {line:,} ")

    def _exceeded(self, limit: str, message: str, subject: str = "") -> InputError:
        message = message.format(f"{getattr(self, limit):,}")
        return InputError(f"{subject}{message}, or have MOBILITYWEB_MAX_{limit.upper()} raised.")
