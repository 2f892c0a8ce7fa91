"""Files with geometry. Each is opened as a `Table` whose last column is the geometry, in WKB."""
