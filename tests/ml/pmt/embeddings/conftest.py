from types import SimpleNamespace

import pytest

from tests.ml.pmt.embeddings.factories import town, write_and_read


@pytest.fixture(scope="package")
def example(tmp_path_factory):
    folder, (zones, vocabulary, vectors) = tmp_path_factory.mktemp("atlas"), town()
    metrics, atlas = write_and_read(folder, zones, vocabulary, vectors)
    return SimpleNamespace(
        folder=folder, zones=zones, vocabulary=vocabulary, vectors=vectors, metrics=metrics, atlas=atlas
    )
