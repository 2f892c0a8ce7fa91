"""The product as users run it: the console script, in processes of its own."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass

import psutil
import psycopg

from mobilityweb import cli
from mobilityweb.embedded import addresses

COMMAND = [sys.executable, "-P", "-m", "mobilityweb"]
TIMEOUT = 300  # seconds; only a failing test waits this long
# Prints, for each asset, its type, its stored digest, and the digest of what a job would be given.
DIGESTS_SCRIPT = """
import json
from pathlib import Path
from apps.catalog import storage
from apps.catalog.models import Asset
from apps.catalog.staging import stage
from apps.core.scratch import scratch_folder
from django.conf import settings
settings.CACHE_BYTES, found = 0, {}
for asset in Asset.objects.filter(deleted=None):
    with scratch_folder("digests") as folder:
        found[asset.name] = [asset.type, asset.digest, storage.digest(stage(asset, Path(folder)))]
print(json.dumps(found))
"""


def eventually(find, seconds=TIMEOUT):
    """Calls `find` until it returns something true, and returns that."""
    start = time.monotonic()
    while not (found := find()):
        waited = time.monotonic() - start
        assert waited < seconds, f"Still not true after {seconds} s"
        time.sleep(min(0.05 + waited / 50, 0.3))  # polling takes processor time from the job
    return found


def environment(home, **extra):
    return os.environ | {"MOBILITYWEB_HOME": str(home), **extra}


def command(home, *arguments, program=COMMAND, cwd=None, **variables):
    return subprocess.run(
        [*program, *map(str, arguments)], env=environment(home, **variables), cwd=cwd, capture_output=True, text=True
    )


def command_in_process(*arguments):
    """`command` on the tests' own home, without the seconds that a new process takes."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            status = cli.main([str(argument) for argument in arguments])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def run(home, *arguments, **options):
    """What `mobilityweb run --json` prints for a job that must succeed."""
    result = command(home, "run", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def asset_digests(home, **variables):
    result = command(home, "manage", "shell", "--no-imports", "-c", DIGESTS_SCRIPT, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def server_urls(home):
    """The variables that give another home this one's private servers."""
    return {"DATABASE_URL": addresses.database_url(home), "REDIS_URL": addresses.redis_url(home)}


def connect_to_database(home):
    return psycopg.connect(host=str(addresses.socket_folder(home)), user=addresses.DATABASE, autocommit=True)


@dataclass
class Service:
    """A command that keeps running. Only `up` prints a sign-in link."""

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
        yield Service(process, link)
    finally:
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT)


@contextmanager
def service(home, *arguments, program=COMMAND, **variables):
    """`worker`, `beat` or `web`, once it has said that it runs."""
    process = psutil.Popen([*program, *arguments], env=environment(home, **variables), stdout=subprocess.PIPE)
    try:
        assert process.stdout.readline(), "It ended as it started"
        yield Service(process)
    finally:
        if process.poll() is None:
            process.terminate()
        process.communicate(timeout=TIMEOUT)


def processes_of(home):
    """Everything that runs for this home: the servers work inside its folders, and the rest inherit its name."""
    folders = (str(home), str(addresses.socket_folder(home)))
    return [
        process
        for process in psutil.process_iter(["cwd", "environ"])
        if (process.info["cwd"] or "").startswith(folders)
        or (process.info["environ"] or {}).get("MOBILITYWEB_HOME") == str(home)
    ]


def job_process(running, job):
    """Waits for it. It is recognised by its working folder, since a forked process keeps its server's command line."""

    def find():
        for process in running.process.children(recursive=True):
            with suppress(psutil.Error):
                if f"/scratch/{getattr(job, 'pk', job)}-" in process.cwd():
                    return process

    return eventually(find)


def worker_process(process):
    return next(parent for parent in process.parents() if "mobilityweb.celery" in parent.cmdline())


def suspend_job(running, job):
    """The job's process, stopped so that it cannot finish before the test acts."""
    process = job_process(running, job)
    process.suspend()
    return process


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_in_process(*arguments):
    """`run` on the tests' own home, by `command_in_process`."""
    result = command_in_process("run", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
