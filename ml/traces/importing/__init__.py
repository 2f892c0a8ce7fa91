"""From an analyst's file to records."""
