"""The way from a data set to the trajectories that are used, with what each step leaves."""

from typing import Any

import numpy as np
import pandas as pd

from ml.linking.parameters import TrainLinkerParameters
from ml.traces.records import Traces
from ml.traces.trajectories import Trajectories, cut_trajectories


class Funnel:
    """``roster`` has a row for everyone in the data set: their ``records``, and ``why_not_assessed`` once they go."""

    def __init__(self, dataset: Traces, settings: TrainLinkerParameters, *, include_filled: bool) -> None:
        whole, dataset = dataset, dataset if include_filled else dataset.observed()
        filled = len(whole.records) - len(dataset.records)
        has_id = dataset.records["trajectory"].notna()
        unusable = int((dataset.records["person"].isna() & ~has_id).sum())
        self.steps: list[dict[str, Any]] = []
        self.left: Trajectories = cut_trajectories(dataset, settings, keep_split=settings.split == "given")
        records = dataset.records["person"].astype("str").value_counts()
        everyone = pd.Index(whole.records["person"].dropna().unique(), dtype="str").sort_values()
        self.roster = records.reindex(everyone, fill_value=0).to_frame("records")
        self.roster["why_not_assessed"] = pd.Series(index=everyone, dtype="str")
        self._max_length = settings.max_length

        rule = f"every {settings.cut_hours} hours and at jumps over {settings.cut_kilometres:g} km"
        if not has_id.any():
            step = f"Cut {rule}"
        elif has_id.sum() + unusable == len(has_id):
            step = "The file's own trajectories"
        else:
            step = f"The file's own trajectories, and other records cut {rule}"
        left_out = {"filled records": filled, "records with neither person nor trajectory": unusable}
        self.note(
            step + "".join(f", less {count:,} {what}" for what, count in left_out.items() if count),
            "Only filled records",
        )

    def note(self, step: str, why: str | None = None, *, records: str = "length") -> None:
        """``why`` is what a person is told whom this step leaves without a trajectory."""
        table = self.left.table
        has_gone = self.roster["why_not_assessed"].isna() & ~self.roster.index.isin(table["person"].unique())
        self.roster.loc[has_gone, "why_not_assessed"] = why
        counts = {"people": table["person"].nunique(), "trajectories": len(table), "records": int(table[records].sum())}
        self.steps.append({"step": step, **counts})

    def keep(self, which: np.ndarray | pd.Series, step: str, why: str | None = None) -> None:
        """Keep the masked trajectories. A step that leaves nothing out is not worth a line."""
        if not which.all():
            self.left = self.left.take(which)
            self.note(step, why)

    def finish(self) -> Trajectories:
        if (self.left.table["kept"] < self.left.table["length"]).any():
            self.note(f"Long trajectories thinned to {self._max_length} evenly spaced records", records="kept")
        return self.left
