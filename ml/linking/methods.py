"""The network of each method."""

from dataclasses import dataclass
from typing import Any

from ml.linking.layers import Architecture
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.stulig import Classifier, Stulig
from ml.linking.tuler import RecurrentArchitecture, Tuler
from ml.linking.tulvae import Tulvae
from ml.stulig.model import Network

RECURRENT: dict[str, dict[str, Any]] = {
    "tuler": {},
    "tuler-gru": {"cell": "gru"},
    "tuler-lstm-s": {"layers": 2},
    "tuler-gru-s": {"cell": "gru", "layers": 2},
    "bi-tuler": {"two_way": True},
    "htuler-l": {"hierarchical": True},
    "htuler-g": {"hierarchical": True, "cell": "gru"},
    "htuler-b": {"hierarchical": True, "two_way": True},
    "tulvae": {"two_way": True, "generates": True},
}


@dataclass(frozen=True)
class ClassifierArchitecture(Architecture):
    """STULIG's classifier without the rest of it."""

    components: int = 0
    classifier_only: bool = True


def architecture(settings: TrainLinkerParameters, venues: int, people: int) -> Architecture:
    if settings.method == "best":
        return ClassifierArchitecture(venues, people)
    if settings.method in RECURRENT:
        return RecurrentArchitecture(venues, people, venues_only=settings.venues_only, **RECURRENT[settings.method])
    return Architecture(venues, people, settings.components if settings.method == "stulig" else 0)


def stored_architecture(fields: dict[str, Any]) -> Architecture:
    if "classifier_only" in fields:
        return ClassifierArchitecture(**fields)
    return RecurrentArchitecture(**fields) if "cell" in fields else Architecture(**fields)


def new_network(shape: Architecture) -> Network:
    if isinstance(shape, ClassifierArchitecture):
        return Network(shape, Classifier(shape))
    if not isinstance(shape, RecurrentArchitecture):
        return Stulig(shape)
    return Tulvae(shape) if shape.generates else Tuler(shape)
