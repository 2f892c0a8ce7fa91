"""Zones: a zone set's polygons, or H3 cells where there is none."""

from ml.traces.zones.locating import Cells, Polygons, Zones

__all__ = ["Cells", "Polygons", "Zones"]
