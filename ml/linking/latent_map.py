"""The picture of the latent space (figure 2 of the paper)."""

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from threadpoolctl import threadpool_limits

from ml.linking.neural import NeuralLinker
from ml.linking.ranking import Linker
from ml.traces.trajectories import Trajectories

MOST_POINTS = 2000
FEWEST_POINTS = 5


def latent_map(linker: Linker, trajectories: Trajectories, seed: int) -> pd.DataFrame:
    """Each trajectory's ``component`` and, for a random sample, the t-SNE of its z2 as ``x`` and ``y``, if any."""
    assert isinstance(linker, NeuralLinker)
    picture = pd.DataFrame(index=range(len(trajectories)))
    z2, components = linker.latents(trajectories.anonymous())
    if linker.network.shape.components:
        picture["component"] = components
    sample = np.random.default_rng(seed).permutation(len(z2))[:MOST_POINTS]
    if len(np.unique(z2[sample].round(4), axis=0)) >= FEWEST_POINTS:
        tsne = TSNE(perplexity=min(30, (len(sample) - 1) / 3), max_iter=500, random_state=seed)
        with threadpool_limits(1):  # on more, the order of its sums would vary
            picture.loc[sample, ["x", "y"]] = tsne.fit_transform(z2[sample]).astype(np.float64)
    return picture
