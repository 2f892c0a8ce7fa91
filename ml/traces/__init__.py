"""Records of movement: their one layout, and how they are read, cleaned and cut."""
