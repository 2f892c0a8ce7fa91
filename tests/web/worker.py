"""Stands in for Celery's workers, in the tests' own process.

Messages wait in a list, so nothing runs until a test waits for it. Then the product's own task, runner and entry point
run, with a thread in place of the job's process.
"""

import json
import os
import shutil
import signal
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from django.db import connection
from django.utils.module_loading import autodiscover_modules

from apps.jobs import child, executor, states, sweeper
from mobilityweb.celery import app
from tests.web.product import TIMEOUT, eventually

autodiscover_modules("tasks")

messages = deque()  # of (task's name, row's id)
_thread = ThreadPoolExecutor(1)  # so that a task has its own connection, and sees only what is committed


@contextmanager
def in_process():
    """Jobs that the block starts and does not wait for are cancelled at its end."""

    def send_task(name, arguments, **options):
        messages.append((name, *arguments))

    with patch.object(app, "send_task", send_task), patch.object(executor, "JobProcess", JobThread):
        try:
            yield
        finally:
            while messages:
                name, row_id = messages.popleft()
                if name == "jobs.run":
                    _in_background(states.cancel, row_id).result(TIMEOUT)


def start_pending():
    """Starts on the waiting messages, and on those that they send. Returns a future."""

    def run_all():
        while messages:
            name, row_id = messages.popleft()
            app.tasks[name].apply([row_id], throw=True)

    return _in_background(run_all)


def run_pending():
    start_pending().result(TIMEOUT)


def sweep():
    """What beat and each machine do every few seconds: recover lost jobs, and remove what was deleted."""
    _in_background(app.tasks["jobs.sweep"]).result(TIMEOUT)
    run_pending()
    _in_background(sweeper.clean_up_home).result(TIMEOUT)


def wait_for_job(job):
    """Whether this process or a real worker runs it."""
    eventually(lambda: run_pending() or job.refresh_from_db() or not job.is_active)
    return job


def wait_for_erasure(erasure):
    eventually(lambda: run_pending() or erasure.refresh_from_db() or erasure.ended)
    assert not erasure.error
    return erasure


def _in_background(function, *arguments):
    def call():
        with closing(connection):
            function(*arguments)

    return _thread.submit(call)


class Killed(BaseException):
    pass


class JobThread(child.PipeReporter):
    """Has the interface of `JobProcess`. A thread cannot be killed, so it ends at its next report."""

    def __init__(self, entry_point, scratch, events):
        request = json.loads((scratch / child.REQUEST_FILE).read_text())
        super().__init__(os.fdopen(os.dup(events), "w"), Path(request["resumed"]), Path(request["handover"]))
        self.pid, self.is_killed = os.getpid(), False
        self.thread = threading.Thread(target=self._run, args=[request], daemon=True)
        self.thread.start()

    def _run(self, request):
        with self.pipe, suppress(Killed, FileNotFoundError):
            child.run(request, self)

    def send(self, type, **fields):
        if self.is_killed:
            raise Killed
        super().send(type, **fields)

    def kill(self):
        self.is_killed = True
        shutil.rmtree(self.handover, ignore_errors=True)  # or a next checkpoint would wait for the last one for ever

    def wait(self):
        self.thread.join()
        return -signal.SIGKILL
