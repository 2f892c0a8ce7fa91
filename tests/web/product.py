"""The product as users run it: the console script, in processes of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from mobilityweb.embedded import addresses

COMMAND = [sys.executable, "-P", "-m", "mobilityweb"]
PATIENCE = 300  # seconds; only a fault waits this long


def eventually(find, seconds=PATIENCE):
    start = time.monotonic()
    while not (found := find()):
        waited = time.monotonic() - start
        assert waited < seconds, f"Still not true after {seconds} s"
        time.sleep(min(0.05 + waited / 50, 0.3))  # asking takes processor time from the job that is waited for
    return found


def environment(home, **extra):
    return os.environ | {"MOBILITYWEB_HOME": str(home), **extra}


def command(home, *arguments, program=COMMAND, cwd=None, **variables):
    return subprocess.run(
        [*program, *map(str, arguments)], env=environment(home, **variables), cwd=cwd, capture_output=True, text=True
    )


def run(home, *arguments, **options):
    """What `mobilityweb run --json` prints for a job that must succeed."""
    result = command(home, "run", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@dataclass
class Up:
    process: psutil.Popen
    link: str = ""

    @property
    def address(self):
        return self.link.partition("/sign-in/")[0]

    def descendant(self, *words):
        """The process under this one whose command line holds all these words."""
        for child in self.process.children(recursive=True):
            try:
                if all(word in " ".join(child.cmdline()) for word in words):
                    return child
            except psutil.NoSuchProcess:
                continue
        return None


@contextmanager
def up(home, *arguments, program=COMMAND, cwd=None, **variables):
    process = psutil.Popen(
        [*program, "up", "--port", "0", *arguments],
        env=environment(home, **variables),
        cwd=cwd,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        link = next((line.strip() for line in process.stdout if "token=" in line), None)
        assert link, "`up` ended without printing a link"
        yield Up(process, link)
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE)


@contextmanager
def started(home, *arguments, program=COMMAND, **variables):
    """`worker`, `beat` or `web`, once it has said that it runs."""
    process = psutil.Popen([*program, *arguments], env=environment(home, **variables), stdout=subprocess.PIPE)
    try:
        assert process.stdout.readline(), "It ended as it started"
        yield Up(process)
    finally:
        if process.poll() is None:
            process.terminate()
        process.communicate(timeout=PATIENCE)


def processes_of(home):
    """Everything that runs for this home: the servers work inside its folders, and the rest inherit its name."""
    folders = (str(home), str(addresses.socket_folder(home)))
    return [
        process
        for process in psutil.process_iter(["cwd", "environ"])
        if (process.info["cwd"] or "").startswith(folders)
        or (process.info["environ"] or {}).get("MOBILITYWEB_HOME") == str(home)
    ]


def process_of(running, job, attempt=""):
    """It is known by its folder, since a forked process keeps its server's command line."""

    def find():
        for process in running.process.children(recursive=True):
            with suppress(psutil.Error):
                if f"/scratch/{getattr(job, 'pk', job)}-{attempt}" in process.cwd():
                    return process

    return eventually(find)


def worker_of(process):
    return next(parent for parent in process.parents() if "mobilityweb.celery" in parent.cmdline())


def held(running, job):
    """The job's process, stopped so that it cannot finish before the test acts."""
    process = process_of(running, job)
    process.suspend()
    return process


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
