"""What training maximises: equations 9, 12 and 13 of the paper. Shapes are named as in ``stulig``."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ml.linking.batches import Batch
from ml.stulig.model import Network, SemiSupervisedVAE


class Loss(NamedTuple):
    """Each is [B]. Bounds are divided by the trajectory's length, so that alpha means the same for every data set."""

    total: Tensor
    parts: dict[str, Tensor]


def labelled_bound(
    network: SemiSupervisedVAE, batch: Batch, people: Tensor, noise: Tensor, kl_weight: float = 1.0
) -> Tensor:
    """Eq. 9 for each of ``people`` [B, Q]: log p(T | u, z1, z2) + log p(u) - KL(z1) - KL(z2)."""
    latents = network.infer(batch, people, noise)
    reconstruction = network.decoder.log_likelihood(batch, people, latents.z)
    return reconstruction + network.log_prior[people] - kl_weight * latents.kl


def unlabelled_bound(
    network: SemiSupervisedVAE, batch: Batch, shortlists: Tensor | None, noise: Tensor, kl_weight: float = 1.0
) -> Tensor:
    """Eq. 12, as [B]: the sum of q(u | T) times the labelled bound, plus the entropy of q(u | T).

    The sum runs over ``shortlists`` [B, Q], padded with -1, or over everyone. q is renormalised over a shortlist, which
    keeps this a lower bound on log p(T). An empty shortlist falls back on the classifier's Q favourites.
    """
    logits = network.classifier(batch)
    if shortlists is None:
        shortlists = torch.arange(logits.shape[1], device=logits.device).expand(len(logits), -1)
    else:
        is_empty = (shortlists < 0).all(dim=1, keepdim=True)
        shortlists = torch.where(is_empty, logits.topk(shortlists.shape[1]).indices, shortlists)
    people, is_padding = shortlists.clamp(min=0), shortlists < 0
    log_q = logits.gather(1, people).masked_fill(is_padding, -math.inf).log_softmax(dim=1)
    bounds = labelled_bound(network, batch, people, noise, kl_weight)
    return (log_q.exp() * (bounds - log_q.masked_fill(is_padding, 0))).sum(dim=1)


def classifier_loss(network: Network, batch: Batch, people: Tensor) -> Loss:
    """All that a network without a decoder trains on."""
    surprise = functional.cross_entropy(network.classifier(batch), people, reduction="none")
    return Loss(surprise, {"Classifier": surprise})


def labelled_loss(
    network: SemiSupervisedVAE, batch: Batch, people: Tensor, noise: Tensor, alpha: float, kl_weight: float = 1.0
) -> Loss:
    """The first sum of eq. 13, for the true ``people`` [B]."""
    logits = network.classifier(batch)
    bound = labelled_bound(network, batch, people[:, None], noise, kl_weight)[:, 0] / batch.mask.sum(dim=1)
    surprise = functional.cross_entropy(logits, people, reduction="none")
    return Loss(alpha * surprise - bound, {"Labelled bound": -bound, "Classifier": surprise})


def unlabelled_loss(
    network: SemiSupervisedVAE, batch: Batch, shortlists: Tensor | None, noise: Tensor, kl_weight: float = 1.0
) -> Loss:
    """The second sum of eq. 13."""
    bound = unlabelled_bound(network, batch, shortlists, noise, kl_weight) / batch.mask.sum(dim=1)
    return Loss(-bound, {"Unlabelled bound": -bound})
