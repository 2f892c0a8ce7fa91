"""What the search of a file for one person's id can find."""

from enum import IntEnum


class Match(IntEnum):
    """In rising order, so that of several parts the greatest counts."""

    NONE = 0
    UNKNOWN = 1  # some of it cannot be read
    TEXT = 2  # somewhere, as a word that may mean something else
    ROW = 3  # as the person of a row
