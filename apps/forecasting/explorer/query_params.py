"""Parses the explorer's query string. An invalid value raises InputError, whose message the page shows."""

import math
import re
from collections.abc import Collection

import numpy as np
from django.http import QueryDict

from apps.core.formatting import counted
from ml.contract import InputError
from ml.pmt.embeddings.atlas import MIN_VISITS, Atlas
from ml.pmt.embeddings.groups import GroupRule, ZoneVariable

INCOME = re.compile(r"income|(^|_)inc($|_)", re.IGNORECASE)
NO_ATTRIBUTES = {
    True: "This model's zones are H3 cells, which have no attributes.",
    False: "This model's zones have no numeric attribute that differs from one to the next.",
}


def zone(atlas: Atlas, query: QueryDict) -> int:
    """The index of the zone that the query names by id, name or part of a name. By default, the most visited."""
    if not (requested := query.get("zone", "")):
        return 0
    ids, names = atlas.zones["zone"], atlas.zones["name"]
    for matches in (
        ids == requested,
        names == requested,
        (ids + " " + names).str.lower().str.find(requested.strip().lower()) >= 0,
    ):
        if (found := int(np.argmax(matches))) < len(atlas.space) and matches.any():
            return found
        if matches.any():
            visits = counted(int(atlas.zones["visits"][found]), "visit")
            raise InputError(f"{names[found]} had {visits}, and a zone needs {MIN_VISITS} to be compared.")
    raise InputError(f"This model has no zone “{requested}”.")


def choice(query: QueryDict, name: str, choices: Collection[str], default: str) -> str:
    requested = query.get(name) or default
    if requested not in choices:
        raise InputError(f"“{requested}” is not a choice for {name}. Choose one of {', '.join(choices)}.")
    return requested


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"“{text}” is not a number. Write one such as 0.5 or 80000.")
    return value


def box(query: QueryDict) -> list[float] | None:
    """The least x and y, then the greatest, of a part of the projection."""
    if not (requested := query.get("box")):
        return None
    if len(edges := requested.split(",")) != 4:
        raise InputError("A box is four numbers. Drag a new one in the projection.")
    return [number(edge) for edge in edges]


def measure(atlas: Atlas, query: QueryDict, prefix: str = "") -> ZoneVariable:
    if atlas.attributes.columns.empty:
        raise InputError(NO_ATTRIBUTES[atlas.h3 is not None])
    # Most analysts ask about income first.
    incomes = [name for name in atlas.descriptive_attributes if INCOME.search(name)]
    default = [*incomes, *atlas.descriptive_attributes, *atlas.attributes][0]
    return ZoneVariable(query.get(f"{prefix}attribute") or default, query.get(f"{prefix}per", ""))


def is_above(query: QueryDict, group: str) -> bool:
    return choice(query, f"{group}-is", ["above", "at-most"], "above" if group == "a" else "at-most") == "above"


def rule(atlas: Atlas, query: QueryDict, group: str) -> GroupRule:
    value = query.get(f"{group}-value", "").strip()
    return GroupRule(measure(atlas, query, f"{group}-"), is_above(query, group), number(value) if value else None)
