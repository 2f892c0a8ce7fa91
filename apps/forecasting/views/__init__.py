"""The embedding explorer, and the data of a forecast's maps."""
