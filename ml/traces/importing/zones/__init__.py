"""Import a zone set: polygons from a GIS file, and attribute tables joined to them."""
