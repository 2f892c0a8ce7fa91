"""The web process: static files, pages and sockets."""

# ruff: noqa: E402  (the apps can be imported only after django.setup)
from importlib.resources import files

import django
from channels.auth import AuthMiddlewareStack
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.urls import path, re_path
from servestatic import ServeStaticASGI

import mobilityweb.celery  # noqa: F401  (sets the app that tasks are sent through)

django.setup(set_prefix=False)

from apps.core.asgi import SyncHandler, check_socket_host, limit_request_size
from apps.jobs.consumers import JobConsumer, NotFoundConsumer

pages = ServeStaticASGI(limit_request_size(SyncHandler()), max_age=0)
for package in ("apps.core", "apps.api", "django.contrib.admin", "ninja"):
    pages.add_files(str(files(package) / "static"), prefix=settings.STATIC_URL)

sockets = URLRouter([path("jobs/<int:job_id>/live/", JobConsumer.as_asgi()), re_path("", NotFoundConsumer.as_asgi())])
application = ProtocolTypeRouter({"http": pages, "websocket": check_socket_host(AuthMiddlewareStack(sockets))})
