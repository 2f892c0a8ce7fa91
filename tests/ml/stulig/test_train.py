import numpy as np
import torch

from ml.stulig.train import cbow_embeddings


def test_venues_visited_together_get_similar_vectors():
    torch.manual_seed(0)
    trajectory = np.repeat(np.arange(2000), 3)
    venue = np.random.default_rng(0).integers(0, 5, 6000) + 5 * (trajectory % 2)
    vectors = torch.nn.functional.normalize(cbow_embeddings(venue, trajectory, 10, 16, max_steps=100))
    similarity = vectors @ vectors.T
    assert similarity[:5, :5].min() > similarity[:5, 5:].max()


def test_context_does_not_cross_from_one_trajectory_to_the_next():
    vectors = cbow_embeddings(np.array([0, 1, 2]), np.array([0, 0, 1]), 3, 4, max_steps=100)
    assert vectors.any(dim=1).tolist() == [True, True, False]
