"""What the manual shows must work as it stands."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from apps.jobs.registry import all_kinds
from ml.metadata import Metadata
from mobilityweb.cli.flags import run_parser
from tests.web.product import eventually, run, up
from tests.web.team import signed_in

CHECKOUT = Path(__file__).parents[2]
PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted((CHECKOUT / "docs").glob("*.md"))]
EXAMPLE = CHECKOUT / "docs" / "adding-a-kind.md"
FAVOURITES = {"a": [1, 1, 2], "b": [1, 1, 2], "c": [1, 1, 3], "d": [4, 4, 2]}


def commands(page):
    lines = re.findall(r"^mobilityweb run (.+)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.slow
def test_the_example_kind_gets_its_flags_form_operation_and_page_from_its_declaration(tmp_path):
    for package in ("mobilityweb", "apps", "ml"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    blocks = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", EXAMPLE.read_text(), re.DOTALL))
    assert blocks and [path for path in blocks if not path.startswith(("ml/", "apps/entropy/"))] == []
    for path, code in blocks.items():
        with (tmp_path / path).open("a") as file:
            file.write(code)
    rows = [
        f"{person},2024-05-0{day}T12:00:00Z,40.7{place},-73.9"
        for person, places in FAVOURITES.items()
        for day, place in enumerate(places, 1)
    ]
    (tmp_path / "town.csv").write_text("\n".join(["user_id,timestamp,latitude,longitude", *rows]))

    home, copy = tmp_path / "home", {"PYTHONPATH": str(tmp_path)}
    with up(home, "--queues", "io,cpu", **copy) as running:
        town = run(home, "import-traces", "--file", tmp_path / "town.csv", **copy)["outputs"]["dataset"]["id"]
        assert run(home, *commands(EXAMPLE)[0], **copy)["metrics"] == {"people": 4, "alone": 0.5, "baseline": 0.25}
        visitor = signed_in(running)
        assert "Single out" in visitor.get(f"/datasets/{town}/").text
        assert "Single out" in visitor.get("/projects/1/schedules/new/").text
        assert "jobs/single-out" in visitor.get("/api/v1/openapi.json").text
        job = visitor.post("/projects/1/run/single-out/", data={"dataset": town, "places": 1}).headers["location"]
        eventually(lambda: "Favourite places single out 25% of the people." in visitor.get(job).text)
        assert "singles out 25.0% of these 4 people" in visitor.get(job).text


@pytest.mark.parametrize("page", [page for page in PAGES if page != EXAMPLE and commands(page)], ids=lambda p: p.name)
def test_the_commands_have_flags_and_values_that_exist(page):
    for arguments in commands(page):
        given = vars(run_parser().parse_args(arguments))
        kind = all_kinds()[given["kind"]]
        values = kind.schema(**{name: given[name] for name in kind.schema.model_fields if name in given})
        parameters = kind.parse(values.model_dump(exclude_unset=True))
        parameters.check({slot.name: Metadata() for slot in kind.inputs if given[slot.name] or slot.fallback})


def test_the_list_of_kinds_is_complete():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (CHECKOUT / "docs" / "command-line.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(all_kinds())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, path
