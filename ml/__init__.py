"""The science, free of Django and Celery: every entry point can be called from a notebook."""
