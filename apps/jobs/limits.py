"""How long a job may run, and how much memory it may hold."""

from contextlib import suppress
from dataclasses import dataclass
from math import ceil, inf

import psutil
from django.conf import settings

from apps.core.tags import counted
from apps.jobs.registry import settings_of
from ml.contract import Parameters, setting

MB = 2**20
SHARE_OF_MEMORY = 0.9


class Limits(Parameters):
    """A job's own. They can only be tighter than its worker's."""

    max_minutes: int | None = setting(
        None, "Time limit", "The job is stopped after this long.", unit="minutes", advanced=True, ge=1, le=10**6
    )
    max_memory_mb: int | None = setting(
        None, "Memory limit", "The job is stopped if it holds more.", unit="MB", advanced=True, ge=1, le=10**8
    )


LIMIT_SETTINGS = settings_of(Limits)


@dataclass(frozen=True)
class Allowance:
    """What one attempt may use on this machine."""

    minutes: float
    memory_mb: int

    @classmethod
    def of(cls, max_minutes: int | None = None, max_memory_mb: int | None = None) -> "Allowance":
        most_mb = settings.JOB_MEMORY_MB or int(SHARE_OF_MEMORY * psutil.virtual_memory().total / MB)
        return cls(min(max_minutes or inf, settings.JOB_MINUTES), min(max_memory_mb or most_mb, most_mb))

    def breach(self, pid: int, seconds: float) -> str:
        """Why this process must be stopped, if it must."""
        if seconds > 60 * self.minutes:
            return (
                f"The job was stopped at its time limit of {counted(int(self.minutes), 'minute')}. "
                "Ask for less work, or raise the job's own limit or the worker's MOBILITYWEB_JOB_MINUTES."
            )
        if (held := _memory_mb(pid)) > self.memory_mb:
            return (
                f"The job was stopped when it held {held:,} MB, over its memory limit of {self.memory_mb:,} MB. "
                "Use less data, or raise the job's own limit or the worker's MOBILITYWEB_JOB_MEMORY_MB."
            )
        return ""


def _memory_mb(pid: int) -> int:
    """Of a process and its helpers, without the libraries that it was forked with."""
    with suppress(psutil.NoSuchProcess):
        first = psutil.Process(pid)
        held = sum(map(_private_bytes, (first, *first.children(recursive=True))))
        return ceil((held - _private_bytes(first.parent())) / MB)
    return 0


def _private_bytes(process: psutil.Process) -> int:
    """Without the mapped files that the kernel can take back."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
