"""One attribute over a zone set: the classes that shade its map, and its extremes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from django.db import connection

from apps.catalog.models import ZoneSet
from apps.catalog.zones import labels
from apps.core.tags import figure

CLASSES = 5
EXTREMES = 3


@dataclass(frozen=True)
class Spread:
    """How one numeric attribute is spread over a zone set."""

    choices: dict[str, str]  # every numeric attribute, with its label
    attribute: str
    values: pd.Series  # by zone id, the least first; zones without a figure are left out
    missing: int

    @property
    def label(self) -> str:
        return self.choices[self.attribute]

    @property
    def known(self) -> int:
        return len(self.values)

    @property
    def median(self) -> str:
        return figure(self.values.median())

    @property
    def extremes(self) -> list[tuple[str, list[tuple[str, str]]]]:
        ends = {"Highest": self.values.iloc[::-1], "Lowest": self.values}
        return [(title, list(values.head(EXTREMES).map(figure).items())) for title, values in ends.items()]

    def classes(self) -> list[dict[str, Any]]:
        """Quantiles, because a few extreme zones would leave all the others one colour on a linear scale."""
        starts = np.unique(self.values)
        if len(starts) > CLASSES:
            quantiles = np.quantile(self.values, np.arange(CLASSES) / CLASSES, method="higher")
            if (quantiles == starts[0]).sum() > 1:  # many zeros: they get one class, and the rest share the others
                rest = self.values[self.values > starts[0]]
                quantiles[1:] = np.quantile(rest, np.arange(CLASSES - 1) / (CLASSES - 1), method="higher")
            starts = np.unique(quantiles)
        return [
            {
                "least": float(values.min()),
                "label": " to ".join(dict.fromkeys(map(figure, [values.min(), values.max()]))),
                "zones": len(values),
            }
            for _, values in self.values.groupby(np.searchsorted(starts, self.values, side="right"))
        ]


def spread(zone_set: ZoneSet, asked: str | None = None) -> Spread | None:
    """Of the attribute asked for or else the first. None if no attribute is numeric."""
    if not zone_set.ranges:
        return None
    choices = {name: label for name, label in labels(zone_set).items() if name in zone_set.ranges}
    attribute = asked if asked and asked in choices else next(iter(choices))
    with connection.cursor() as cursor:
        query = "SELECT code, (attributes ->> %s::text)::float FROM catalog_zone WHERE zone_set_id = %s ORDER BY 2, 1"
        cursor.execute(query, [attribute, zone_set.pk])
        values = pd.Series(dict(cursor.fetchall()), dtype=float).dropna()
    return Spread(choices, attribute, values, zone_set.size - len(values))
