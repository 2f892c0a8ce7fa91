"""Assets, their records in PostGIS, and map tiles."""
