"""STULIG (Zhou et al.). README.md maps the paper to this code."""
