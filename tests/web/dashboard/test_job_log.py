from apps.jobs.consumers import LOG_LINES, snapshot
from apps.jobs.models import Event
from tests.web.factories import stub_job


def test_a_jobs_page_has_all_its_chart_points_and_the_end_of_its_log_and_the_rest_is_paged(team):
    job = stub_job(team, "prepare", state="failed")
    job.last_event = LOG_LINES + 11
    job.save()
    point = {"type": "metric", "chart": "Loss", "step": 1, "values": {"Training": 1}}
    lines = [{"type": "log", "message": f"<b>line {number}."} for number in range(LOG_LINES + 10)]
    Event.objects.bulk_create(
        Event(job=job, number=number, attempt=0, data=data) for number, data in enumerate([point, *lines], 1)
    )
    events = snapshot(job)["events"]
    assert [event["type"] for event in events] == ["metric", *["log"] * LOG_LINES]
    assert events[1]["message"] == lines[10]["message"]
    first, last = (team.page(f"/jobs/{job.pk}/log/", page=page) for page in (1, 99))
    assert "&lt;b&gt;line 0." in first and "line 60." not in first and f"line {LOG_LINES + 9}." in last
