"""How deep a stream of JSON goes, found before ijson sees it: its memory grows with the square of the depth."""

import numpy as np

from ml.traces.reading.limits import Limits

OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


class Nesting:
    """Takes a file's blocks in order, and refuses the one that goes too deep."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._depth = 0
        self._unfinished = b""  # the quote of an open string, and the backslash of an open escape

    def add(self, block: bytes) -> None:
        block = (self._unfinished + block).replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = np.frombuffer(block.translate(None, OTHER_BYTES), "S1")
        is_quote = marks == b'"'
        brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
        steps = np.where((brackets == b"[") | (brackets == b"{"), 1, -1)
        self._limits.check_depth(self._depth + steps.cumsum().max(initial=0))
        self._depth += steps.sum()
        self._unfinished = b'"' * int(is_quote.sum() % 2) + b"\\" * block.endswith(b"\\")
