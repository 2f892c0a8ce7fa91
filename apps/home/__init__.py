"""The first page of a project, which leads to all the others, and the demo that fills them."""
