"""How deep a stream of JSON goes, found before ijson sees it: its memory grows with the square of the depth."""

from collections import Counter

import numpy as np

from ml.traces.importing.limits import Limits

OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


class Nesting:
    """Takes a file's blocks in order, and refuses the one that goes too deep."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._depth, self._last = 0, b""
        self._lists: Counter[int] = Counter()  # those of objects, by depth
        self._unfinished = b""  # the quote of an open string, and the backslash of an open escape

    def add(self, block: bytes) -> None:
        block = (self._unfinished + block).replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = np.frombuffer(block.translate(None, OTHER_BYTES), "S1")
        is_quote = marks == b'"'
        brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
        steps = np.where((brackets == b"[") | (brackets == b"{"), 1, -1)
        depths = self._depth + steps.cumsum()
        self._limits.check_depth(depths.max(initial=0))
        self._lists.update(depths[(brackets == b"{") & (np.append(self._last, brackets)[:-1] == b"[")] - 1)
        if len(brackets):
            self._depth, self._last = depths[-1], brackets[-1]
        self._unfinished = b'"' * int(is_quote.sum() % 2) + b"\\" * block.endswith(b"\\")

    def count_lists(self, down_to: int) -> int:
        return sum(count for depth, count in self._lists.items() if depth <= down_to)
