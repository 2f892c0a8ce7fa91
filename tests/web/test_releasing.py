from types import SimpleNamespace

import pytest
from django.core.exceptions import ValidationError
from playwright.sync_api import expect

from ml.synthesis.provenance import GUARANTEE
from tests.web.team import Team
from tests.web.test_erasing import made
from tests.web.test_generating import HOSTILE

DAYS = {"first_day": "2024-04-01", "last_day": "2024-05-12"}


@pytest.fixture(scope="module")
def audits(site):
    team = Team(site.address)
    town = {link.role: link.asset for link in team.finish("simulate-city", people=150, days=28, seed=1).outputs}
    real, zones = town["checkins"], town["neighbourhoods"]
    private = team.finish("train-generator", {"dataset": real, "zones": zones}, method="private", epsilon=3, **DAYS)
    plain = team.finish("train-generator", {"dataset": real}, method="markov", control_share=0.4)
    sampled = [
        made(team.finish("generate", {"model": made(training)}, compare=False, name=name))
        for training, name in ((private, "Private"), (plain, HOSTILE))
    ]
    jobs = [team.finish("audit", {"synthetic": each}, linker="counts") for each in sampled]
    return SimpleNamespace(team=team, real=real, town=town, private=private, sampled=sampled, jobs=jobs)


def test_a_private_model_shows_its_guarantee_and_generating_spends_nothing(audits, visit):
    page = visit(audits.team, audits.private.get_absolute_url())
    expect(page.locator("#guarantee")).to_contain_text("20.1 times as likely")
    expect(page.locator("#tables tbody tr")).to_have_count(9)
    for dataset in (audits.real, audits.town["phones"], audits.sampled[0]):
        page.goto(dataset.get_absolute_url())
        expect(page.locator("#ledger .card-header")).to_contain_text("3 of 20 spent")
    expect(page.get_by_role("note")).to_contain_text(GUARANTEE)


def test_an_audit_is_started_from_the_data_and_sets_all_generators_side_by_side(audits, visit):
    page = visit(audits.team, audits.sampled[1].get_absolute_url())
    page.get_by_role("link", name="Audit", exact=True).click()
    expect(page.get_by_label("Generated")).to_have_value(str(audits.sampled[1].pk))

    job = audits.jobs[0]
    page.goto(job.get_absolute_url())
    expect(page.locator(".finding")).to_contain_text(f"{job.metrics['membership_auc']:.3f}")
    expect(page.locator("#verdict .state")).to_have_text(job.report["verdict"].capitalize())
    cells = page.locator("#singling_out_1 td")
    expect(cells.nth(2)).to_contain_text(f"{job.metrics['singling_out_1']:.1%}")
    expect(cells.nth(3)).to_contain_text(f"{job.metrics['control_singling_out_1']:.1%}")
    expect(page.locator("#membership figure")).to_have_count(1)
    expect(page.locator("#generators tbody tr")).to_contain_text(["Private chain (ε = 3)", HOSTILE])
    expect(page.locator("#generators [aria-label=dot] circle")).to_have_count(2)


def test_the_job_that_made_a_copy_shows_the_verdict_on_that_copy(audits, visit):
    for copy, audit in zip(audits.sampled, audits.jobs, strict=True):
        page = visit(audits.team, copy.links.get(is_output=True).job.get_absolute_url())
        expect(page.locator("#audit .state")).to_have_text(audit.report["verdict"].capitalize())
        link = page.get_by_role("link", name="Open the latest audit")
        expect(link).to_have_attribute("href", audit.get_absolute_url())


def test_a_copy_does_not_take_the_verdict_on_a_copy_of_it(audits):
    team, copy = audits.team, audits.sampled[1]
    model = made(team.finish("train-generator", {"dataset": copy}, method="markov", control_share=0.4))
    second = made(team.finish("generate", {"model": model}, compare=False))
    other = team.finish("audit", {"synthetic": second}, linker="counts")
    page = team.page(copy.links.get(is_output=True).job.get_absolute_url())
    assert f'href="{other.get_absolute_url()}"' not in page
    assert f'href="{audits.jobs[1].get_absolute_url()}">Open the latest audit' in page


def test_an_audits_report_stands_alone_and_names_nobody(audits, browser, tmp_path):
    job = audits.jobs[1]
    (report := tmp_path / "report.html").write_text(audits.team.page(f"/jobs/{job.pk}/files/report.html"))
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("data:", report.as_uri())) or faults.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    expect(page.locator("#generators [aria-label=dot] circle")).to_have_count(2)
    text = page.locator("main").inner_text()
    page.close()
    assert not faults
    assert all(part in text for part in (job.finding, audits.real.digest, audits.sampled[1].digest, "0.4"))
    assert job.report["exposed"]
    assert not any(row["person"] in text for row in job.report["exposed"])


def test_an_audit_takes_only_the_data_that_the_model_learnt_from(audits):
    team = audits.team
    with pytest.raises(ValidationError, match="holds other records"):
        team.start("audit", {"synthetic": audits.sampled[0], "real": audits.town["phones"]})
    with pytest.raises(ValidationError, match="not generated here"):
        team.start("audit", {"synthetic": audits.real})
    prepared = made(team.finish("prepare", {"dataset": audits.sampled[1]}, min_records=2))
    job = team.finish("audit", {"synthetic": prepared}, linker="counts")
    team.project.jobs.filter(pk=job.pk).update(cleared="other tests count the audits")
    assert job.links.get(role="real").asset_id == audits.real.pk
