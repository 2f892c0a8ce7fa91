"""The sizes of the networks, and how they are trained. README.md gives the paper's values beside them."""

import math
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class ModelConfig:
    """STULIG. With no components it is STUL, which has a single latent with a standard normal prior."""

    num_venues: int
    num_people: int  # N
    num_components: int = 0  # K
    venue_dim: int = 128
    location_dim: int = 128
    num_frequencies: int = 192  # of the Fourier features of a location
    encoder_dim: int = 128
    classifier_dim: int = 300
    pattern_dim: int = 32
    decoder_dim: int = 64
    z1_dim: int = 4
    z2_dim: int = 4
    num_layers: int = 3
    dropout: float = 0.5
    venue_dropout: float = 0.3
    classifier_only: bool = False  # q(u | T) without the latents and the decoder

    @property
    def cluster_size(self) -> int:
        """The venues in each cluster of the decoder's two-level softmax: the square root of all, rounded up."""
        return math.isqrt(self.num_venues - 1) + 1


@dataclass(frozen=True)
class RecurrentConfig(ModelConfig):
    """TULER, HTULER or TULVAE."""

    num_layers: int = 1
    cell: Literal["lstm", "gru"] = "lstm"
    bidirectional: bool = False
    hierarchical: bool = False
    generative: bool = False
    venues_only: bool = True


# The RecurrentConfig of each baseline in table III.
BASELINES: dict[str, dict[str, Any]] = {
    "tuler": {},
    "tuler-gru": {"cell": "gru"},
    "tuler-lstm-s": {"num_layers": 2},
    "tuler-gru-s": {"cell": "gru", "num_layers": 2},
    "bi-tuler": {"bidirectional": True},
    "htuler-l": {"hierarchical": True},
    "htuler-g": {"hierarchical": True, "cell": "gru"},
    "htuler-b": {"hierarchical": True, "bidirectional": True},
    "tulvae": {"bidirectional": True, "generative": True},
}


@dataclass(frozen=True)
class TrainConfig:
    seed: int
    alpha: float  # the weight of the classifier's loss in eq. 13
    max_epochs: int

    lr: float = 3e-3
    lr_decay: float = 0.95  # per epoch
    weight_decay: float = 0.05
    max_grad_norm: float = 10.0
    warmup_epochs: int = 5  # of the KL terms and the unlabelled term
    ema_epochs: int = 2  # the time constant of the moving average of the weights

    steps_per_epoch: int = 48  # sets the batch size, within the limits below
    min_batch_size: int = 8
    max_batch_size: int = 256
    max_batch_records: int = 1024
    max_batch_decodings: int = 8192  # records x people, in one pass of the decoder
    max_epoch_records: int = 100_000  # labelled, and as many unlabelled; larger data is sampled anew each epoch

    max_venues: int = 100_000
    cbow_max_steps: int = 1500

    patience: int = 6  # epochs without a better validation score
    tolerance: float = 0.005  # a generative model's later epoch is kept if its score is this close to the best
    refit_epochs: int = 4  # after early stopping, with the validation part as labelled data too
