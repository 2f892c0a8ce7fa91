"""Every change to a run. Each is made under its project's lock, in the transaction that submits the step's job.

running --> succeeded, failed, cancelled, skipped
"""

from collections.abc import Mapping
from datetime import timedelta
from itertools import count
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.utils import timezone

from apps.accounts.models import Account
from apps.catalog.models import Asset
from apps.core.formatting import counted
from apps.jobs import guards, states
from apps.jobs.models import Job, Link
from apps.jobs.registry import Input
from apps.jobs.submit import output_name, submit
from apps.schedules.models import Run, Schedule, StartedStep
from apps.schedules.series import all_series
from apps.schedules.steps import ASSET, INBOX, PREVIOUS, SERIES, Step

POLL_INTERVAL = timedelta(seconds=10)


def advance(run: Run) -> None:
    """Start the next step or end the run, if the jobs so far have ended."""
    if last := run.started.last():
        jobs = last.jobs
        if any(job.is_active for job in jobs):
            return
        if stopped := next((job for job in jobs if job.state != Job.State.SUCCEEDED), None):
            what = f"Step {last.position + 1}, {stopped},"
            failed = stopped.state == Job.State.FAILED
            return end(run, Run.State(stopped.state), f"{what} {'failed' if failed else 'was cancelled'}.")
        if alarming := next((job for job in jobs if job.alarm), None):
            return end(
                run, Run.State.FAILED, f"Step {last.position + 1}, {alarming}, raised an alarm. {alarming.alarm}"
            )
        if passed_over := last.job.report.get("passed_over"):
            note = f"Step {last.position + 1} passed over {counted(len(passed_over), 'file')}, which its job lists."
            if note not in run.note:  # a step that waits comes here again
                run.add_note(note)
        if last.position + 1 == len(run.steps):
            return end(run, Run.State.SUCCEEDED)
    if not run.errand_due:
        start_step(run)


def start_step(run: Run, uploads: Mapping[str, Asset] | None = None) -> None:
    """Submit the next step's job or, if it lacks its files, ask a worker for them."""
    schedule, position = run.schedule, run.started.count()
    step = run.chain[position]
    if run.account is None or not schedule.project.is_editable_by(run.account):
        if not schedule.has_owner:
            Schedule.objects.filter(pk=schedule.pk).update(next_due=None)
        who = run.account or "a deleted account"
        return fail_to_start(run, f"It runs as {who}, who is no longer an analyst of this project.")
    inputs = dict(uploads or {})
    try:
        inputs |= {
            spec.name: asset
            for spec, source_type, source_id in step.sources()
            if source_type != INBOX and (asset := find_input(run, step, spec, source_type, source_id))
        }
        if _is_being_erased(inputs):
            return _save(run)
        if step.reads_inbox and not uploads:
            return _save(run, needs_worker=True)
        kind = step.declaration
        name = "" if kind.growing_input and kind.growing_input.name in inputs else _free_name(run, step)
        job = submit(run.account, schedule.project, kind, inputs, step.parameters, name, limits=step.limits)
    except ValidationError as error:
        return fail_to_start(run, _without_names(" ".join(error.messages), inputs))
    run.started.create(position=position, job=job)
    _save(run)


def wait_for_files(run: Run) -> None:
    run.errand_due, run.errand_tries = timezone.now() + POLL_INTERVAL, 0
    run.save()


def fail_to_start(run: Run, reason: str) -> None:
    position = run.started.count()
    end(
        run,
        Run.State.FAILED,
        f"Step {position + 1}, {run.chain[position].declaration.title}, could not start. {reason}",
    )


def cancel(run: Run) -> None:
    for started in run.started.all():
        states.cancel(started.job_id)
        for sequel in started.jobs[1:]:  # read afterwards, since the job may have succeeded just then
            states.cancel(sequel.pk)
    end(run, Run.State.CANCELLED, "It was cancelled by hand.")


def retry(earlier: Run, account: Account) -> Run:
    """A new run of the schedule's present steps. Those at the start that succeeded, and were not edited, stay done."""
    schedule = earlier.schedule
    run = schedule.runs.create(account=account, steps=schedule.steps, created=timezone.now(), retry_of=earlier)
    for started, old_step, new_step in zip(earlier.started.all(), earlier.steps, run.steps, strict=False):
        if old_step != new_step or any(job.state != Job.State.SUCCEEDED or job.alarm for job in started.jobs):
            break
        run.started.create(position=started.position, job=started.job, is_kept=True)
    return run


def end(run: Run, state: Run.State, reason: str = "") -> None:
    run.state, run.reason, run.ended = state, reason, timezone.now()
    run.has_warnings = bool(run.pk) and run.started.filter(job__report__warnings__0__isnull=False).exists()
    run.mail = Run.Mail.WAITING if state == Run.State.FAILED else ""
    _save(run, needs_worker=bool(run.mail))


def _save(run: Run, *, needs_worker: bool = False) -> None:
    run.errand_due, run.errand_tries = timezone.now() if needs_worker else None, 0
    run.save()


def find_input(run: Run, step: Step, spec: Input, source_type: str, source_id: str) -> Asset | None:
    if source_type == PREVIOUS:
        return _previous_output(run, step, spec, source_id)
    project, noun = run.schedule.project, spec.type._meta.verbose_name
    here = project.assets.filter(deleted=None)
    made = Link.objects.filter(is_output=True, job__scheduled_steps__run=run)
    if source_type == ASSET:
        found = here.filter(pk=int(source_id)).first()
        problem = f"Its {noun} was deleted, or moved to another project. Edit the schedule to choose another."
    elif source_type == SERIES:
        # Without this run's own, so that a delivery can be compared with the one before it.
        own = set(made.values_list("asset", flat=True))
        found = next(
            (asset for asset in all_series(project, spec.type).get(source_id, []) if asset.pk not in own), None
        )
        problem = f"The series that it takes a {noun} from has none left. Edit the schedule to choose another."
    else:
        key, _, output = source_id.partition(":")
        position = [step.key for step in run.chain].index(int(key))
        found = here.filter(links__in=made.filter(job=run.started.get(position=position).job_id, role=output)).first()
        problem = f"The {noun} that step {position + 1} made was deleted, or moved to another project."
    if found is None:
        raise ValidationError(problem)
    return found


def _previous_output(run: Run, step: Step, spec: Input, role: str) -> Asset | None:
    """What the step last made. A step keeps its key when the schedule is edited."""
    earlier = StartedStep.objects.filter(
        run__schedule=run.schedule, job__kind=step.kind, job__state=Job.State.SUCCEEDED
    )
    for started in earlier.select_related("run").order_by("-pk").iterator():
        if started.run.chain[started.position].key == step.key:
            made = spec.candidates(run.schedule.project).filter(
                links__job=started.job_id, links__role=role, links__is_output=True
            )
            note = f"Step {run.chain.index(step) + 1} started afresh: what it last made is gone, or no longer suits."
            if not made and note not in run.note:
                run.add_note(note)
            return made.first()
    return None


def _is_being_erased(inputs: Mapping[str, Asset]) -> bool:
    """An erasure ends by itself, so the step waits for it and does not fail."""
    try:
        guards.require_no_erasure(inputs.values())
    except ValidationError:
        return True
    return False


def _free_name(run: Run, step: Step) -> str:
    kind, project = step.declaration, run.schedule.project
    if not kind.outputs:
        return ""
    dated = f"{step.name} {run.created.astimezone(ZoneInfo(run.schedule.timezone)):%Y-%m-%d %H:%M}"

    def is_free(name: str) -> bool:
        # Jobs first: one that ends between the two queries has published its asset.
        return not project.jobs.filter(name=name, state__in=Job.ACTIVE).exists() and not any(
            output.type.objects.filter(project=project, name=output_name(kind, output, name)).exists()
            for output in kind.outputs
        )

    return next(filter(is_free, (dated if number == 1 else f"{dated} ({number})" for number in count(1))))


def _without_names(message: str, inputs: Mapping[str, Asset]) -> str:
    for asset in inputs.values():
        message = message.replace(f"“{asset}”", f"Its {asset.noun}")
    return message
