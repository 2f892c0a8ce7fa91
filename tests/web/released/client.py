"""Drives an installation through its API and its pages alone, so that the same code serves every release."""

import hashlib
import io

import httpx
import pandas as pd

from tests.web.product import TIMEOUT, eventually

# A question for a stored model: kind, settings, the file with the answer (None for the output's records), its columns.
LINK = ("link", {}, "predictions.csv", ["trajectory_id", "predicted_user_id", "probability", "counts_user_id"])
FORECAST = ("forecast", {"start": "2024-04-12T09:00", "hours": 3}, "forecast.csv", ["user_id", "greedy_zone"])
IMPUTE = ("impute", {}, None, ["user_id", "timestamp", "latitude", "probability"])
GENERATE = ("generate", {"compare": False}, None, ["timestamp", "latitude", "longitude"])
ROWS_KEPT = 60
AREA = "-100.2,41.9,-99.5,42.5"
DAYS = {"first_day": "2024-04-01", "last_day": "2024-04-14"}


class Client:
    def __init__(self, running, token=None):
        self.pages = httpx.Client(base_url=running.address, timeout=TIMEOUT, trust_env=False, follow_redirects=True)
        self.pages.get(running.link)
        if token is None:
            page = self.post("/account/tokens/", name="Notebook").text
            token = page.partition('id="secret"')[2].partition('value="')[2].partition('"')[0]
        # 6c64745 loses database connections when downloads follow each other on one socket.
        self.token, headers = token, {"Authorization": f"Bearer {token}", "Connection": "close"}
        self.api = httpx.Client(base_url=f"{running.address}/api/v1", headers=headers, timeout=TIMEOUT, trust_env=False)

    def post(self, url, **data):
        headers = {"X-CSRFToken": next(value for name, value in self.pages.cookies.items() if "csrf" in name)}
        return self.pages.post(url, data=data, headers=headers).raise_for_status()

    def get(self, url, **query):
        return self.api.get(url, params=query).raise_for_status()

    def listed(self, project, what):
        return self.get(f"/projects/{project}/{what}", page_size=500).json()["results"]

    def upload(self, project, name, content):
        return self.api.post(f"/projects/{project}/uploads", files={"files": (name, content)}).json()["id"]

    def start(self, project, kind, inputs, name="", **parameters):
        body = {"inputs": inputs, "parameters": parameters} | ({"name": name} if name else {})
        return self.api.post(f"/projects/{project}/jobs/{kind}", json=body)

    def run(self, project, kind, inputs, name="", state="succeeded", **parameters):
        started = self.start(project, kind, inputs, name, **parameters)
        assert started.is_success, started.text
        job = self.wait_for_job(started.json()["id"])
        assert job["state"] == state, job["error"]
        return job

    def wait_for_job(self, job_id):
        return eventually(lambda: (job := self.get(f"/jobs/{job_id}").json())["ended"] and job)

    def make(self, project, kind, inputs, name="", **parameters):
        [made] = self.run(project, kind, inputs, name, **parameters)["outputs"].values()
        return made["id"]

    def file(self, job, name):
        return self.get(f"/jobs/{job['id']}/files/{name}").content

    def records(self, project, dataset):
        return self.file(self.run(project, "export", {"dataset": dataset}), "traces.csv")

    def answer(self, project, question, inputs):
        """The number of rows, and some of them from first to last."""
        kind, parameters, file, columns = question
        job = self.run(project, kind, inputs, **parameters)
        content = self.file(job, file) if file else self.records(project, job["outputs"]["dataset"]["id"])
        table = pd.read_csv(io.BytesIO(content))[columns]
        return {"rows": len(table), "sample": table[:: len(table) // ROWS_KEPT + 1].to_json(orient="split")}

    def records_digest(self, asset):
        return hashlib.sha256(self.records(asset["project_id"], asset["id"])).hexdigest()

    def downloads(self, url):
        """The digest of each file that a job or a model offers."""
        names = self.get(url).json()["files"]
        return {name: hashlib.sha256(self.get(f"{url}/files/{name}").content).hexdigest() for name in names}
