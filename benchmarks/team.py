"""The dashboard under a team's load, and how soon a cancelled job frees its process. All on loopback."""

import asyncio
import json
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx
import psutil
from websockets.asyncio.client import connect
from websockets.typing import Origin

from benchmarks.reporting import Finding, data_file, run_sections
from benchmarks.running import installation, signed_in

CLIENTS = 50
SECONDS = 120
PAUSE_SECONDS = (2, 8)  # between one client's pages
ASK_AGAIN_SECONDS = 4  # as a job's page does
CANCELS = 3


def load() -> Iterator[Finding]:
    from apps.accounts.models import Account, Membership
    from apps.accounts.owner import sign_in_path

    address, dataset, linked = _team()
    project = dataset.project
    accounts = [Account.objects.create_user(f"client-{number}") for number in range(CLIENTS)]
    Membership.objects.bulk_create(Membership(project=project, account=each, role="analyst") for each in accounts)
    with _training() as training:
        pages = {
            "overview": project.get_absolute_url(),
            "jobs": f"{project.get_absolute_url()}jobs/",
            "assets": f"{project.get_absolute_url()}assets/",
            "workers": f"{project.get_absolute_url()}workers/",
            "form": f"{project.get_absolute_url()}run/train-linker/",
            "data set": dataset.get_absolute_url(),
            "result": linked.get_absolute_url(),
            "running job": training.get_absolute_url(),
        }
        crowd = Crowd(address, pages)
        asyncio.run(crowd.visit([sign_in_path(account) for account in accounts]))
        training.refresh_from_db()
        yield Finding(f"The training was at {training.progress:.0%} at the end", training.state == "running")
    every = [milliseconds for each in crowd.times.values() for milliseconds in each]
    yield Finding(f"{len(crowd.errors)} errors {crowd.errors[:3]}", not crowd.errors)
    yield Finding(f"Each socket got {min(crowd.updates)} updates or more", min(crowd.updates) > SECONDS / 4)
    yield Finding(f"{len(every):,} pages: {_spread(every)} (target: 500)", _p95(every) < 500)
    yield from (Finding(f"  {name}: {_spread(times)}") for name, times in crowd.times.items())


def cancel() -> Iterator[Finding]:
    from apps.jobs import states

    seconds = []
    for _ in range(CANCELS):
        with _training() as training:
            children = psutil.Process().children(recursive=True)
            process = next(each for each in children if f"/scratch/{training.pk}-" in each.cwd())
            start = time.perf_counter()
            states.cancel(training.pk)
            process.wait(60)
            seconds.append(time.perf_counter() - start)
    yield Finding(f"The slowest of {CANCELS} trainings was gone in {max(seconds):.1f} s (target: 5)", max(seconds) < 5)


class Crowd:
    def __init__(self, address: str, pages: dict[str, str]) -> None:
        self.address, self.pages = address, pages
        self.times: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []
        self.updates = [0] * CLIENTS

    async def visit(self, links: list[str]) -> None:
        clients = [httpx.AsyncClient(base_url=self.address, trust_env=False, timeout=60) for _ in links]
        for client, link in zip(clients, links, strict=True):
            await client.get(link)
        self.end = time.monotonic() + SECONDS
        tasks = [task(number, each) for number, each in enumerate(clients) for task in (self._watch, self._browse)]
        self.errors += [repr(error) for error in await asyncio.gather(*tasks, return_exceptions=True) if error]

    async def _browse(self, number: int, client: httpx.AsyncClient) -> None:
        chance = random.Random(number)
        await asyncio.sleep(chance.uniform(0, PAUSE_SECONDS[1]))
        while time.monotonic() < self.end:
            name, start = chance.choice(list(self.pages)), time.perf_counter()
            # A browser would retry on a kept connection that the server has just closed, and httpx would not.
            answer = await client.get(self.pages[name], headers={"Connection": "close"})
            self.times[name].append(1000 * (time.perf_counter() - start))
            if answer.status_code != 200:
                self.errors.append(f"{name}: {answer.status_code}")
            await asyncio.sleep(chance.uniform(*PAUSE_SECONDS))

    async def _watch(self, number: int, client: httpx.AsyncClient) -> None:
        url = f"{self.address.replace('http', 'ws')}{self.pages['running job']}live/"
        cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
        async with connect(url, origin=Origin(self.address), additional_headers=cookies, proxy=None) as socket:
            last, asked = 0, 0.0
            while time.monotonic() < self.end:
                if time.monotonic() > asked + ASK_AGAIN_SECONDS:
                    asked = time.monotonic()
                    await socket.send(json.dumps({"after": last}))
                try:
                    snapshot = json.loads(await asyncio.wait_for(socket.recv(), ASK_AGAIN_SECONDS))
                except TimeoutError:
                    continue
                self.updates[number] += 1
                last = max([last, *(event["number"] for event in snapshot["events"])])


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def _spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.0f} ms, p95 {_p95(times):.0f} ms"


def _submit(kind: str, inputs: dict[str, Any], **parameters: Any) -> Any:
    from apps.accounts.owner import ensure_owner
    from apps.jobs.registry import all_kinds
    from apps.jobs.submit import submit

    return submit(owner := ensure_owner(), owner.memberships.get().project, all_kinds()[kind], inputs, parameters)


@cache
def _team() -> tuple[str, Any, Any]:
    """The dashboard's address, a data set, and the result of a linker."""
    from apps.accounts.models import Project
    from apps.catalog.uploads import files_at, save_upload
    from apps.core.http import absolute_url
    from mobilityweb.cli.wait import wait_for

    upload = save_upload(Project.objects.get(), *files_at([data_file("checkins/gowalla-nyc.txt.gz")]))
    dataset = wait_for(_submit("import-traces", {"file": upload})).outputs[0].asset
    return absolute_url(""), dataset, wait_for(_submit("train-linker", {"dataset": dataset}, method="counts"))


@contextmanager
def _training() -> Iterator[Any]:
    from apps.jobs import states

    job = _submit("train-linker", {"dataset": _team()[1]}, method="stulig", max_people=300, epochs=200)
    try:
        while not job.events.filter(data__type="metric").exists():
            time.sleep(0.5)
            job.refresh_from_db()
            if not job.is_active:
                sys.exit(f"The training {job.state}: {job.error}")
        yield job
    finally:
        states.cancel(job.pk)


if __name__ == "__main__":
    with installation(), signed_in():
        sys.exit(run_sections("team", __doc__, [load, cancel]))
