"""The strongest linker: the count linker shortlists people, re-rankers score them, and a classifier is blended in."""
