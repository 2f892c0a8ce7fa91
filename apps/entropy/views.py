"""What the pages of an entropy result fetch. frontend/src/entropy reads the JSON."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from django import forms
from django.core.files.storage import default_storage
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.cache import cache_control
from django.views.decorators.gzip import gzip_page

from apps.accounts.access import get_visible
from apps.core.downloads import csv_download
from apps.entropy.loading import inspector_of
from apps.entropy.rankings import RANKINGS
from apps.jobs.models import Job
from ml.contract import InputError
from ml.entropy.paths import ratio
from ml.entropy.stored import CHAIN_FILE, OUTLINES_FILE
from ml.entropy.tables import HEADERS, ZONES_FILE

FAINTEST_BELIEF = 0.002  # expected visits


class Question(forms.Form):
    attacker = forms.ChoiceField(choices=[("order", "order"), ("steps", "steps")], required=False)
    revealed = forms.RegexField(r"^[0-9a-f]+\Z", required=False, help_text="Bit i of this hexadecimal is point i.")
    bits = forms.FloatField(min_value=0, required=False)


class Asked:
    """A question about one trajectory. What it leaves out is as in the job."""

    def __init__(self, request: HttpRequest, job_id: int, row_id: int) -> None:
        job = _result(request, job_id)
        row = get_object_or_404(job.exposed_trajectories, pk=row_id, steps__gt=0)
        form = Question(request.GET)
        if not form.is_valid():
            raise InputError(" ".join(f"{name.capitalize()}: {errors[0]}" for name, errors in form.errors.items()))
        given = form.cleaned_data
        self.inspector, self.states = inspector_of(job, row), np.array(row.states)
        self.attacker = given["attacker"] or job.parameters["attacker"]
        self.bits = job.parameters["keep_bits"] if given["bits"] is None else given["bits"]
        self.is_revealed = np.array(row.shown)
        if given["revealed"]:
            mask = int(given["revealed"], 16)
            self.is_revealed = np.array([mask >> point & 1 for point in range(len(self.states))], bool)


def _answering(answer: Callable[[Asked], dict[str, Any]]) -> Callable[..., HttpResponse]:
    def view(request: HttpRequest, job_id: int, row_id: int) -> HttpResponse:
        try:
            return JsonResponse(answer(Asked(request, job_id, row_id)))
        except InputError as error:
            return JsonResponse({"problem": str(error)}, status=400)

    return gzip_page(view)


@_answering
def belief(asked: Asked) -> dict[str, Any]:
    whole, left, visits = asked.inspector.belief(asked.states, asked.is_revealed, asked.attacker)
    return {
        "entropy_bits": whole,
        "conditional_bits": left,
        "given_away_bits": whole - left,
        "ratio": float(ratio(np.array(left), np.array(whole))),
        "values": _listed(np.where(visits < FAINTEST_BELIEF, np.nan, visits)),
    }


@_answering
def ratios(asked: Asked) -> dict[str, Any]:
    return {"values": _listed(asked.inspector.ratios(asked.states, asked.attacker))}


@_answering
def pin(asked: Asked) -> dict[str, Any]:
    return {"revealed": asked.inspector.pin(asked.states).tolist()}


@_answering
def keep(asked: Asked) -> dict[str, Any]:
    return {"revealed": asked.inspector.keep(asked.states, asked.is_revealed, asked.bits).tolist()}


@gzip_page
@cache_control(private=True, max_age=300)
def zones(request: HttpRequest, job_id: int) -> HttpResponse:
    job = _result(request, job_id)
    with default_storage.open(f"{job.folder}/{ZONES_FILE}") as file:
        table = pd.read_csv(file, usecols=["given_away_bits", "points"])
    columns = {"given": _listed(table["given_away_bits"].to_numpy()), "points": table["points"].tolist()}
    with default_storage.open(f"{job.folder}/{OUTLINES_FILE}") as outlines:
        content = b'{"exposure":%b,"outlines":%b}' % (json.dumps(columns).encode(), outlines.read())
    return HttpResponse(content, "application/json")


def table_download(request: HttpRequest, job_id: int, table: str) -> HttpResponse:
    """In the page's order, and with its filters."""
    job = _result(request, job_id)
    if table not in RANKINGS:
        raise Http404
    ranking = RANKINGS[table]
    rows = ranking.rows(job, request.GET).values_list(*ranking.fields).iterator()
    return csv_download(f"{table}.csv", [HEADERS.get(name, name) for name in ranking.fields], rows)


def _result(request: HttpRequest, job_id: int) -> Job:
    job = get_visible(request, Job, job_id)
    if CHAIN_FILE not in job.files:
        raise Http404
    return job


def _listed(values: np.ndarray) -> list[float | None]:
    return np.where(np.isnan(values), None, values.round(4)).tolist()  # type: ignore[call-overload]
