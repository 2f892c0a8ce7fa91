"""Makes the backup and the answers of a release: python -m tests.web.released COMMIT ITS_CHECKOUT

The files of an earlier release are never made again.
"""

import io
import json
import lzma
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.web.product import command, eventually, run, up
from tests.web.released.client import AREA, DAYS, FORECAST, GENERATE, IMPUTE, LINK, Client

PROJECT = 1
BASELINES = ["tuler", "tuler-gru", "tuler-lstm-s", "tuler-gru-s", "bi-tuler", "htuler-l", "htuler-g", "htuler-b"]
LINKERS = ["counts", "best", "stulig", "stul", "tulvae", *BASELINES]
MOBILITY_MODELS = {
    "memory": {"variant": "memory"},
    "paper": {"variant": "paper"},
    "lstm": {"method": "lstm"},
    "deepmove": {"method": "deepmove"},
}
# Rounded weights compress to a fifth. Names, shapes and types stay, and the answers are asked afterwards.
ROUND_WEIGHTS = """
import numpy as np, safetensors.numpy
from django.conf import settings
from apps.catalog import storage
from apps.catalog.models import SavedModel
from apps.jobs.models import Job
for model in SavedModel.objects.exclude(method__in=["markov", "hmm", "epr", "private"]):
    for path in (settings.MEDIA_ROOT / model.folder).glob("*.safetensors"):
        tensors = safetensors.numpy.load_file(path)
        for name, values in tensors.items():
            if values.dtype == "float32" and values.ndim > 1 and values.size > 2000 and values.std():
                step = np.float32(2 ** np.floor(np.log2(values.std())))
                tensors[name] = (values / step).round() * step + np.float32(0)
        safetensors.numpy.save_file(tensors, path)
    model.digest = storage.digest(settings.MEDIA_ROOT / model.folder)
    model.save()
    model.links.update(digest=model.digest)
Job.objects.update(worker="worker")
"""


def fill_with_data(client, home, checkout):
    city = client.run(PROJECT, "simulate-city", {}, "Town", people=12, days=14, seed=1)
    assets = {role: made["id"] for role, made in city["outputs"].items()}
    rows = pd.read_csv(io.BytesIO(client.records(PROJECT, assets["checkins"]))).drop(columns="dataset_origin")
    rows.loc[0, "timestamp"] = "no time"
    rows.to_csv(file := home / "delivery.csv", index=False)
    imported = run(home, "import-traces", "--file", file, "--name", "Delivery", "--save-mapping", "Vendor", **checkout)
    assets["delivery"] = imported["outputs"]["dataset"]["id"]
    outlines = client.get(f"/assets/{assets['neighbourhoods']}/files/zones.geojson").content
    assets["zones"] = client.make(PROJECT, "import-zones", {"file": client.upload(PROJECT, "zones.geojson", outlines)})
    client.make(PROJECT, "prepare", {"dataset": assets["delivery"]}, min_records=2)
    client.run(PROJECT, "import-traces", {"file": client.upload(PROJECT, "notes.csv", b"a,b\n1,2\n")}, state="failed")
    return assets, rows


def fill_with_models(client, assets):
    """Returns what each model is to be asked."""
    questions, checkins = [], {"dataset": assets["delivery"]}
    phones = {"dataset": assets["phones"], "zones": assets["zones"]}
    few = {"min_trajectories": 4, "control_share": 0.25}
    models = {}
    for method in LINKERS:
        models[method] = client.make(PROJECT, "train-linker", checkins, method, method=method, epochs=2, **few)
        questions.append((LINK, {"model": models[method], "dataset": assets["anonymous"]}))
    short = {"size": "tiny", "steps": 40, "context": 48, "min_occupancy": 0.2}
    for name, choice in MOBILITY_MODELS.items():
        models[name] = client.make(PROJECT, "train-pmt", phones, name, **choice, **short)
        questions.append((FORECAST, {"model": models[name], "dataset": assets["phones"]}))
    questions.append((IMPUTE, {"model": models["memory"], "dataset": assets["phones"]}))
    for method in ("markov", "hmm", "epr"):
        models[method] = client.make(PROJECT, "train-generator", checkins, method, method=method, **few)
    zoned = checkins | {"zones": assets["zones"]}
    models["private"] = client.make(PROJECT, "train-generator", zoned, "private", method="private", epsilon=5, **DAYS)
    questions += [
        (GENERATE, {"model": models[name]}) for name in ("stulig", "tulvae", "markov", "hmm", "epr", "private")
    ]
    return models, questions


def fill_with_results(client, assets, models):
    phones, zoned = {"dataset": assets["phones"]}, {"dataset": assets["delivery"], "zones": assets["zones"]}
    client.run(PROJECT, "link", {"model": models["best"], "dataset": assets["anonymous"]})
    forecast = client.run(PROJECT, "forecast", phones | {"model": models["memory"]}, **FORECAST[1])
    client.make(PROJECT, "impute", phones | {"model": models["memory"]}, "Filled")
    for name, size in {
        "stulig": {},
        "markov": {},
        "private": {"people": 20},
        "memory": {"people": 4, "days": 2},
    }.items():
        copy = client.make(PROJECT, "generate", {"model": models[name]}, f"Copy by {name}", **size)
        client.run(PROJECT, "audit", {"synthetic": copy}, linker="counts")
    client.run(PROJECT, "export-counts", zoned, epsilon=2, **DAYS)
    client.run(PROJECT, "export-counts", zoned, protection="suppression", min_people=2, **DAYS)
    for attacker in ("order", "steps"):
        client.run(PROJECT, "entropy", phones | {"zones": assets["zones"]}, attacker=attacker)
    client.post(f"/projects/{PROJECT}/sweeps/new/?like={forecast['id']}", first="hours", first_values="1,2", seeds=1)
    steps = {"step": "1:train-generator", "step1-dataset": f"asset:{assets['delivery']}", "step1-method": "markov"}
    times = {"name": "Yearly", "cron": "0 6 1 1 *", "timezone": "UTC"}
    schedule = client.post(f"/projects/{PROJECT}/schedules/new/", **times, **steps, **{"step1-min_trajectories": 4})
    client.post(f"{schedule.url.path}run/")
    client.post(f"{schedule.url.path}pause/")
    eventually(lambda: 'id="metrics"' in client.pages.get(schedule.url.path).text)


def fill_with_removals(client, rows):
    """Other people in another project: one is erased, and a data set that paid for a release is deleted."""
    project = client.api.post("/projects", json={"name": "Removals"}).json()["id"]
    datasets = {}
    for name in ("erased", "deleted"):
        text = rows.assign(user_id=f"{name}-" + rows["user_id"]).to_csv(index=False).encode()
        datasets[name] = client.make(project, "import-traces", {"file": client.upload(project, f"{name}.csv", text)})
    client.make(project, "train-linker", {"dataset": datasets["erased"]}, "marked", method="counts", min_trajectories=4)
    receipt = client.post(f"/datasets/{datasets['erased']}/erase/?person=erased-{rows['user_id'].mode()[0]}").url.path
    eventually(lambda: "Marked the model" in client.pages.get(receipt).text)
    client.run(project, "export-counts", {"dataset": datasets["deleted"]}, epsilon=4, area=AREA, h3=6, **DAYS)
    client.api.delete(f"/assets/{datasets['deleted']}").raise_for_status()
    return project


def describe(client, projects):
    jobs = [job for project in projects for job in client.listed(project, "jobs")]
    assets = [asset for project in projects for asset in client.listed(project, "assets")]
    assert all(job["ended"] for job in jobs)
    return {
        "token": client.token,
        "jobs": [job | {"digests": client.downloads(f"/jobs/{job['id']}")} for job in jobs],
        "assets": [asset | {"digests": client.downloads(f"/assets/{asset['id']}")} for asset in assets],
    }


def main(commit, checkout):
    target, checkout = Path(__file__).parent / commit, {"PYTHONPATH": checkout}
    with TemporaryDirectory() as folder, up(home := Path(folder), **checkout) as running:
        client = Client(running)
        assets, rows = fill_with_data(client, home, checkout)
        models, questions = fill_with_models(client, assets)
        fill_with_results(client, assets, models)
        projects = [PROJECT, fill_with_removals(client, rows)]
        assert command(home, "manage", "shell", "-c", ROUND_WEIGHTS, **checkout).returncode == 0
        expected = describe(client, projects)
        assert command(home, "backup", home / "backup.tar", **checkout).returncode == 0
        expected["answers"] = [[*each, client.answer(PROJECT, *each)] for each in questions]
        for asset in expected["assets"]:
            asset["records_digest"] = asset["dataset"] and client.records_digest(asset)
        target.with_suffix(".tar.xz").write_bytes(lzma.compress((home / "backup.tar").read_bytes()))
    target.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


if __name__ == "__main__":
    main(*sys.argv[1:])
