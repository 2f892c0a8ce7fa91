"""Which queue a job waits in, and why it still waits."""

from importlib.metadata import version

from django.db.models import Q, Sum

from apps.catalog.models import SavedModel
from apps.core.formatting import counted
from apps.jobs.models import Job, Worker
from apps.jobs.registry import Kind, all_kinds

CPU_TRAINING = "cpu-training"
PURPOSES = {
    "io": "imports, exports and erasures",
    "cpu": "other jobs, and those that would otherwise wait behind a training",
    CPU_TRAINING: "trainings that need no GPU",
    "gpu": "neural models, on a CPU where the worker has no GPU",
    "upkeep": "schedules, and the recovery of interrupted jobs",
}


def is_training(kind: Kind) -> bool:
    return any(output.type is SavedModel for output in kind.outputs)


def queue_for(job: Job) -> str:
    """The kind's queue, unless that would make a short job wait behind a training."""
    kind = job.declaration
    if is_training(kind):
        return "gpu" if kind.queue == "gpu" and job.parameters.get("method") not in kind.cpu_methods else CPU_TRAINING
    if kind.queue == "gpu":
        trainings = [name for name, other in all_kinds().items() if is_training(other)]
        active = Job.objects.filter(state__in=Job.ACTIVE, queue="gpu", kind__in=trainings)
        if active.count() >= max(slots_of("gpu"), 1):
            return "cpu"
    return kind.queue


def slots_of(queue: str) -> int:
    return Worker.objects.answering().filter(queues__contains=[queue]).aggregate(all=Sum("slots"))["all"] or 0


def why_waiting(job: Job) -> str:
    """Why a job is still queued. Other projects' jobs are counted, but never named."""
    queue = job.queue or queue_for(job)
    workers = list(Worker.objects.answering().filter(queues__contains=[queue]))
    if not workers:
        return _unserved(queue)
    running = Q(state=Job.State.RUNNING, worker__in=[worker.name for worker in workers])
    busy, slots = Job.objects.filter(running).count(), sum(worker.slots for worker in workers)
    if busy < slots:
        return "It was interrupted, and starts again shortly." if job.attempt else "A worker is about to take it."
    ahead = Job.objects.filter(state=Job.State.QUEUED, queue=queue, pk__lt=job.pk).count()
    taken = "its one slot is busy" if slots == 1 else f"all its {slots} slots are busy"
    place = f"{counted(ahead, 'older job waits,older jobs wait')} too" if ahead else "no older job waits"
    return f"Waiting in the queue “{queue}”: {taken}, and {place}."


def warnings() -> list[str]:
    """What an operator should mend about the workers."""
    workers = list(Worker.objects.answering())
    served = {queue for worker in workers for queue in worker.queues}
    found = [_unserved(queue) for queue in PURPOSES if queue not in served]
    if all(worker.queues for worker in workers):
        found.append("Beat is not running, so no schedule fires and no job is recovered. Start `mobilityweb beat`.")
    if len({bool(worker.gpus) for worker in workers if "gpu" in worker.queues}) > 1:
        found.append("A worker with no GPU also takes the GPU's trainings. Start it with `--queues io,cpu`.")
    found += [
        f"Jobs do not use the {gpu['name']} of {worker}, because {gpu['problem']}. Mend that, and restart the worker."
        for worker in workers
        for gpu in worker.gpus
        if gpu.get("problem")
    ]
    if len(versions := sorted({worker.version for worker in workers} | {version("mobilityweb")})) > 1:
        found.append(f"The machines run different versions: {', '.join(versions)}. Upgrade them together.")
    return found


def _unserved(queue: str) -> str:
    command = "beat" if queue == "upkeep" else f"worker --queues {'cpu' if queue == CPU_TRAINING else queue}"
    return f"No worker serves the queue “{queue}”. Start `mobilityweb {command}`."
