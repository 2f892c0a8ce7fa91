"""One django-ninja router a resource, and the page that manages tokens."""
