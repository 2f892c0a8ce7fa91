"""Base templates, template tags and the built frontend."""
