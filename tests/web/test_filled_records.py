"""Records that a model filled in keep their mark wherever they go."""

import io

import pandas as pd
import pytest
from django.db import transaction
from playwright.sync_api import expect

from apps.catalog.models import Dataset
from apps.catalog.publishing import publish_dataset
from apps.catalog.staging import stage
from apps.jobs.erasures import request_erasure
from ml.traces.records import Traces
from tests.web.product import eventually

PROBABILITIES = [None, 0.7, 0.25, None]


def publish(team, folder, probabilities):
    """Two people, each an hour at one place and then an hour at another."""
    day = pd.DataFrame({"longitude": [16.3, 16.3, 16.4, 16.4], "latitude": 48.2, "probability": probabilities})
    day["instant"] = pd.date_range("2024-05-01 09:00Z", periods=4, freq="h")
    people = pd.concat([day.assign(person="a"), day.assign(person="b", probability=[None] * 4)])
    Traces(people.astype({"probability": "float32"}), "Europe/Vienna", "imputed").write(folder / "source")
    with transaction.atomic():
        return publish_dataset(team.project, "filled", folder / "source")


@pytest.fixture
def filled(team, tmp_path):
    return publish(team, tmp_path, PROBABILITIES)


def marks(asset, scratch):
    column = Traces.read(stage(Dataset.objects.get(pk=asset.pk), scratch)).records["probability"]
    return [None if pd.isna(value) else round(value, 6) for value in column]


def test_the_mark_survives_postgis_a_preparation_and_an_erasure(team, filled, tmp_path):
    assert marks(filled, tmp_path) == [*PROBABILITIES, *[None] * 4]
    stays = team.finish("prepare", {"dataset": filled}, stays=True).outputs[0].asset
    assert marks(stays, tmp_path) == [0.7, 0.25, None, None]
    erasure = request_erasure(team.owner, filled, "b")
    eventually(lambda: erasure.refresh_from_db() or erasure.ended)
    assert marks(filled, tmp_path) == PROBABILITIES


def test_the_page_the_track_and_its_download_tell_filled_records_apart(team, filled, visit):
    url = filled.get_absolute_url()
    track = pd.read_csv(io.StringIO(team.page(f"{url}track.csv", person="a")), dtype=str, keep_default_na=False)
    assert list(track["imputed"]) == ["false", "true", "true", "false"]
    assert list(track["probability"]) == ["", "0.7", "0.25", ""]

    page = visit(team, f"{url}?view=track&person=a&at=2")
    expect(page.get_by_role("note")).to_contain_text("filled in 2 of the 8 records")
    expect(page.locator(".map-slider output")).to_contain_text("filled in, 25% likely")
    drawn = "document.querySelector('mw-map').map.queryRenderedFeatures({layers: ['trail-records']})"
    page.wait_for_function(f"() => new Set({drawn}.map((dot) => dot.properties.filled)).size == 2")
    page.get_by_label("Time", exact=True).press("ArrowRight")
    expect(page.locator(".map-slider output")).not_to_contain_text("filled")
