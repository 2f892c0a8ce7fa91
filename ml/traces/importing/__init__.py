"""Import traces and zone sets from an analyst's files. README.md follows a file through the modules."""
