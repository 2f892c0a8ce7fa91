"""The entry point that samples a data set from any generative model."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from ml.contract import InputError, Metrics, Reporter
from ml.devices import best_device, device_name
from ml.forecasting.parameters import METHOD_LABELS as MOBILITY_LABELS
from ml.linking.parameters import GENERATIVE
from ml.outputs import DATASET_FOLDER, write_report
from ml.private.sampling import from_release
from ml.progress import Progress
from ml.sources import Source
from ml.synthesis.by_slot import from_mobility_model
from ml.synthesis.by_trajectory import from_classical, from_linker
from ml.synthesis.order import Order
from ml.synthesis.parameters import CLASSICAL_LABELS, GenerateParameters
from ml.synthesis.provenance import caution
from ml.traces.records import Traces, write_chunks

ORDERS: dict[str, Callable[[Path, GenerateParameters, Source | None], Order]] = {
    **dict.fromkeys(GENERATIVE, from_linker),
    **dict.fromkeys(MOBILITY_LABELS, from_mobility_model),
    **dict.fromkeys(CLASSICAL_LABELS, from_classical),
    "private": from_release,
}


def generate(
    parameters: GenerateParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source | None = None
) -> Metrics:
    """Only a prefix reads ``dataset``."""
    method = json.loads((model / "model.json").read_text())["type"]
    if method not in ORDERS:
        raise InputError(
            "This model cannot generate. Choose a STULIG, a STUL, a TULVAE, a mobility model or a trained generator."
        )
    reporter.device("CPU" if method in (*CLASSICAL_LABELS, "private") else device_name(best_device()))
    sampling = Progress(reporter).part(0, 0.95, "Sampling")
    order = ORDERS[method](model, parameters, dataset)

    def chunks() -> Iterator[Traces]:
        done = 0
        for records in order.chunks:
            yield Traces(records)
            sampling((done := done + len(records)) / order.records)

    records = write_chunks(out / DATASET_FOLDER, chunks(), order.timezone, "generated")
    order.provenance.write(out / DATASET_FOLDER)
    report = {
        "label": order.provenance.label,
        "notes": order.notes,
        "caution": caution([path.name for path in (out / DATASET_FOLDER).iterdir()]),
    }
    write_report(out, report)
    return {"people": order.people, "records": records}
