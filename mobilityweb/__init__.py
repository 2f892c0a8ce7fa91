"""Settings, routes and the console script: what makes the apps one product."""

import os

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "mobilityweb.settings")
