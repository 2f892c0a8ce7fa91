"""The result of searching a file for a person's id."""

from enum import IntEnum


class Match(IntEnum):
    """Ordered by strength, so that the maximum over an upload's files is the result for the upload."""

    NONE = 0
    UNKNOWN = 1  # part of the file cannot be read
    TEXT = 2  # the id occurs as a word, which may mean something else
    ROW = 3  # the id is in the person column
