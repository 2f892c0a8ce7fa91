"""The columns by which an export says what its rows alone would not, so that it imports again unchanged."""

TIMEZONE_COLUMN = "dataset_timezone"
ORIGIN_COLUMN = "dataset_origin"  # left out where the records were observed
APOSTROPHE_COLUMN = "apostrophe_added"  # only in a CSV file in which some text would run as a formula
MARKS = [TIMEZONE_COLUMN, ORIGIN_COLUMN, APOSTROPHE_COLUMN]

# Only where a model filled some records in. Any file may have such names, so they count only beside TIMEZONE_COLUMN.
IMPUTED_COLUMN, PROBABILITY_COLUMN = "imputed", "probability"

OFFSET_COLUMN = "utc_offset_seconds"
