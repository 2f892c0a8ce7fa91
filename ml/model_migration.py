"""Reads a model of format 1 as one of format 2. This is the only code that knows the names of format 1.

Stored files never change, so a model is migrated in memory each time that it is read. Tables are by file name.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def renamed(fields: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _model_file(model: Json) -> Json:
    if model["type"] in ("pmt", "lstm", "deepmove"):
        return _mobility_model_file(model)
    return _linker_model_file(model) if "counts_temperature" in model else model


def _mobility_model_file(model: Json) -> Json:
    config = renamed(
        model["shape"],
        zones="vocab_size",
        context="context_length",
        slots_a_day="slots_per_day",
        two_way="bidirectional",
        smoothing="label_smoothing",
    )
    return renamed(model, shape="config") | {"config": config}


def _temperatures(content: Json) -> Json:
    names = [name for name in ("temperature", "counts_temperature", "classifier_temperature") if name in content]
    return content | {
        name: renamed(content[name], of_one_record="base", power_of_length="length_exponent") for name in names
    }


def _linker_model_file(content: Json) -> Json:
    # A linker that lacks this setting learned from every record.
    return _temperatures(content) | {"settings": {"include_filled": True} | content["settings"]}


def _linker_config(content: Json) -> Json:
    return renamed(
        content,
        venues="num_venues",
        people="num_people",
        components="num_components",
        venue_width="venue_dim",
        location_width="location_dim",
        waves="num_frequencies",
        encoder_width="encoder_dim",
        classifier_width="classifier_dim",
        pattern_width="pattern_dim",
        decoder_width="decoder_dim",
        z1="z1_dim",
        z2="z2_dim",
        layers="num_layers",
        two_way="bidirectional",
        generates="generative",
    )


MOBILITY_WEIGHTS = [
    (r"^zones$", "spatial_embedding"),
    (r"^tokens$", "special_embedding"),
    (r"^popularity$", "output_bias"),
    (r"^body\.", "backbone."),
    (r"^memory\.", "pointer_head."),
    (r"\.notice\.", ".feature_proj."),
    (r"\.project\.", ".in_proj."),
    (r"\.merge\.", ".out_proj."),
    (r"\.widen\.", ".linear1."),
    (r"\.narrow\.", ".linear2."),
    (r"\.attention_norm\.", ".norm1."),
    (r"\.output_norm\.", ".norm2."),
    (r"\.cells\.", ".rnn."),
]

LINKER_WEIGHTS = [
    (r"^classifier\.embed\.", "classifier.embedding."),
    (r"^classifier\.person\.", "classifier.head."),
    (r"^classifier\.linear\.", "classifier.linear_head."),
    (r"^classifier\.(record|segment)s\.", r"classifier.\1_encoder."),
    (r"^pattern\.summary\.", "pattern.output_proj."),
    (r"^pattern\.", "pattern_encoder."),
    (r"^summary\.", "encoder_proj."),
    (r"^given_z1\.", "z1_proj."),
    (r"^log_prior$", "log_p_u"),
    (r"^(person|decoder\.person|decoder\.position)\.", r"\1_embedding."),
    (r"^decoder\.latents\.", "decoder.latent_proj."),
    (r"^decoder\.last_hour\.", "decoder.prev_hour_embedding."),
    (r"^decoder\.last_district\.", "decoder.prev_cluster_embedding."),
    (r"^decoder\.given_hour\.", "decoder.hour_embedding."),
    (r"^decoder\.hour\.", "decoder.hour_head."),
    (r"^decoder\.district\.", "decoder.cluster_head."),
    (r"^decoder\.venue$", "decoder.venue_weight"),
    (r"^decoder\.empty_slots$", "decoder.padding_mask"),
    (r"\.project\.", ".input_proj."),
    (r"\.convolutions\.", ".convs."),
    (r"\.here\.", ".current."),
    (r"\.beside\.", ".neighbours."),
    (r"\.cells\.", ".rnn."),
]

RERANKER_WEIGHTS = [
    (r"\.scales\.", ".scalers."),
    (r"\.spread$", ".std"),
    (r"\.(pair|record|candidate)\.", r".\1_proj."),
    (r"\.fit\.", ".pair_mlp."),
    (r"\.pooled\.", ".pool_proj."),
    (r"\.rivals\.", ".contrast_proj."),
    (r"\.score\.", ".head."),
    (r"\.summed\.", ".linear_head."),
    (r"\.others\.", ".off_list_head."),
]

# What becomes of the content of each JSON file.
JSON_FILES: dict[str, Callable[[Json], Json]] = {
    "model.json": _model_file,
    "architecture.json": _linker_config,
    "best.json": _temperatures,
}

# Regular expressions and their replacements, applied in order to each key of a state dict.
WEIGHT_FILES: dict[str, list[tuple[str, str]]] = {
    "arrays.safetensors": [("^moves$", "transitions")],  # a hidden Markov model
    "predictor.safetensors": MOBILITY_WEIGHTS,
    "imputer.safetensors": MOBILITY_WEIGHTS,
    "weights.safetensors": LINKER_WEIGHTS,
    "rerankers.safetensors": RERANKER_WEIGHTS,
}


def migrate_json(file_name: str, content: Json) -> Json:
    return JSON_FILES[file_name](content) if file_name in JSON_FILES else content


def migrate_weights(file_name: str, weights: dict[str, T]) -> dict[str, T]:
    for pattern, replacement in WEIGHT_FILES.get(file_name, []):
        weights = {re.sub(pattern, replacement, key): tensor for key, tensor in weights.items()}
    return weights
