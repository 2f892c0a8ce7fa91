"""A reporter that keeps a job's progress."""

from collections import defaultdict

from ml.contract import Reporter


class Bar(Reporter):
    def __init__(self):
        self.shares, self.stages = [0], defaultdict(set)

    def progress(self, share, stage):
        assert self.shares[-1] - 1e-9 <= share <= 1 + 1e-9, stage
        self.shares.append(share)
        self.stages[stage].add(round(share, 9))

    def moves(self, stage):
        """How often it advanced within the stage."""
        return len(self.stages[stage]) - 1
