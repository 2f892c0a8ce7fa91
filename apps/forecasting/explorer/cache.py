"""Caches a model's embeddings and probes, since every click needs them and a model never changes."""

from functools import lru_cache

from django.core.files.storage import default_storage
from django.http import Http404

from apps.catalog.models import SavedModel
from ml.pmt.embeddings.atlas import ATLAS_FILE, Atlas
from ml.pmt.embeddings.groups import ZoneVariable
from ml.pmt.embeddings.probe import ProbeResult, probe


def has_atlas(model: SavedModel) -> bool:
    return ATLAS_FILE in model.files


def atlas_of(model: SavedModel) -> Atlas:
    if not has_atlas(model):
        raise Http404
    return _read(model.folder)


@lru_cache(maxsize=2)
def _read(folder: str) -> Atlas:
    return Atlas.read(lambda name: default_storage.open(f"{folder}/{name}"))


@lru_cache(maxsize=2)
def _probes(atlas: Atlas) -> dict[ZoneVariable, ProbeResult]:
    return {}


def probed(atlas: Atlas, measure: ZoneVariable) -> ProbeResult:
    done = _probes(atlas)
    if measure not in done:
        done[measure] = probe(atlas.space, measure.values(atlas.attributes), atlas.seed)
    return done[measure]
