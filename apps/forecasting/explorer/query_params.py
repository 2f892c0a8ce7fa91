"""What the address asks of the explorer. A value that cannot serve raises a message for the page."""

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
    """By its id, its name or a part of that. By default, the most visited."""
    if not (asked := query.get("zone", "")):
        return 0
    ids, names = atlas.zones["zone"], atlas.zones["name"]
    for matches in (ids == asked, names == asked, (ids + " " + names).str.lower().str.find(asked.strip().lower()) >= 0):
        if (found := int(np.argmax(matches))) < len(atlas.space) and matches.any():
            return found
        if matches.any():
            visits = counted(int(atlas.zones["visits"][found]), "visit")
            raise InputError(f"{names[found]} had {visits}, and a zone needs {MIN_VISITS} to be compared.")
    raise InputError(f"This model has no zone “{asked}”.")


def choice(query: QueryDict, name: str, choices: Collection[str], default: str) -> str:
    asked = query.get(name) or default
    if asked not in choices:
        raise InputError(f"“{asked}” is not a choice for {name}. Choose one of {', '.join(choices)}.")
    return asked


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
    if not (asked := query.get("box")):
        return None
    if len(edges := asked.split(",")) != 4:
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
