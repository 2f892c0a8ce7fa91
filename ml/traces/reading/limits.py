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
            raise InputError(
                f"The file holds more than {self.unpacked_mb:,} MB once unpacked. "
                "Split it, or have MOBILITYWEB_MAX_UNPACKED_MB raised."
            )

    def is_too_dense(self, unpacked_bytes: int, packed_bytes: int) -> bool:
        return unpacked_bytes > max(HARMLESS_BYTES, packed_bytes * self.packing_ratio)

    def check_ratio(self, unpacked_bytes: int, packed_bytes: int) -> None:
        if self.is_too_dense(unpacked_bytes, packed_bytes):
            raise InputError(
                f"The file unpacks to more than {self.packing_ratio} times its size, which traces do not. "
                "Import it unpacked or as CSV, or have MOBILITYWEB_MAX_PACKING_RATIO raised."
            )

    def check_members(self, count: int) -> None:
        if count > self.members:
            raise InputError(
                f"The upload holds more than {self.members:,} files. "
                "Join them into fewer, or have MOBILITYWEB_MAX_MEMBERS raised."
            )

    def check_workbook(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > self.workbook_mb * MEGABYTE:
            raise InputError(
                f"The workbook holds more than {self.workbook_mb:,} MB once unpacked. "
                "Save its table as CSV, or have MOBILITYWEB_MAX_WORKBOOK_MB raised."
            )

    def check_depth(self, depth: int) -> None:
        if depth > self.json_depth:
            raise InputError(
                f"The JSON is nested more than {self.json_depth} levels deep. "
                "Flatten it, or have MOBILITYWEB_MAX_JSON_DEPTH raised."
            )

    def check_value(self, column: str, length: int) -> None:
        if length > self.line_length:
            raise InputError(
                f"The column '{column[:60]}' has a value longer than {self.line_length:,} characters. "
                "Shorten it, or have MOBILITYWEB_MAX_LINE_LENGTH raised."
            )

    def line_too_long(self, line: int) -> InputError:
        return InputError(
            f"Line {line:,} is longer than {self.line_length:,} characters. "
            "Check that the file is a table with one record a line, or have MOBILITYWEB_MAX_LINE_LENGTH raised."
        )
