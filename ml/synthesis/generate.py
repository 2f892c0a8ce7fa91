"""The entry point that samples a data set from any generative model."""

from pathlib import Path
from pkgutil import resolve_name

from ml.contract import Metrics, Reporter
from ml.linking.parameters import GENERATIVE_METHODS
from ml.metadata import Metadata, blank_metadata
from ml.model_files import read_model_file
from ml.outputs import DATASET_FOLDER, write_report
from ml.pmt.config import METHOD_LABELS as MOBILITY_LABELS
from ml.progress import Progress
from ml.synthesis.order import Order
from ml.synthesis.parameters import CLASSICAL_LABELS, GenerateParameters
from ml.traces.notices import read_caution
from ml.traces.records import Source, Traces, write_chunks

# By name, so that only a network's sampler imports torch.
ORDERS = {
    **dict.fromkeys(GENERATIVE_METHODS, "ml.synthesis.by_decoder:from_linker"),
    **dict.fromkeys(MOBILITY_LABELS, "ml.synthesis.by_slot:from_mobility_model"),
    **dict.fromkeys(CLASSICAL_LABELS, "ml.synthesis.by_trajectory:from_classical"),
    "private": "ml.synthesis.private.sampling:from_release",
}
CANNOT = "This model cannot generate. Choose a STULIG, a STUL, a TULVAE, a mobility model or a trained generator."


def generate(
    parameters: GenerateParameters, out: Path, reporter: Reporter, *, model: Path, dataset: Source | None = None
) -> Metrics:
    """Only a prefix reads ``dataset``."""
    stored = read_model_file(model, ORDERS, CANNOT)
    parameters.check({"model": Metadata(model=stored)} | blank_metadata(dataset=dataset))
    sampling = Progress(reporter).part(0, 0.95, "Sampling")
    order: Order = resolve_name(ORDERS[stored["type"]])(model, parameters, dataset)
    reporter.device(order.device)

    records = write_chunks(out / DATASET_FOLDER, map(Traces, order.chunks(sampling)), order.timezone, "generated")
    order.provenance.write(out / DATASET_FOLDER)
    report = {
        "label": order.provenance.label,
        "notes": order.notes,
        "caution": read_caution(out / DATASET_FOLDER),
    }
    write_report(out, report)
    return {"people": order.people, "records": records}
