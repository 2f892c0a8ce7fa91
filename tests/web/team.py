"""A project with its accounts, their HTTP clients, and short ways to run jobs in it."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from socket import create_connection
from threading import current_thread, main_thread
from uuid import uuid4

import httpx
from django.conf import settings
from django.core.files.base import ContentFile
from django.db import connection
from django.test.client import Client, ClientHandler
from websockets.sync.client import connect

from apps.accounts.models import Account, Membership, Project
from apps.accounts.owner import sign_in_path
from apps.accounts.tokens import create_token
from apps.catalog.uploads import save_upload
from apps.jobs.registry import all_kinds
from apps.jobs.submit import submit
from tests.web.product import TIMEOUT
from tests.web.stored import StoredSinceNow
from tests.web.worker import wait_for_job

IN_PROCESS = "http://127.0.0.1"  # stands for Django's test client wherever a server's address is expected
NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # httpx would load all certificates anew for each client


class DjangoTransport(httpx.BaseTransport):
    """Hands httpx's requests to Django's test client, so that one API serves with and without a server."""

    handler = ClientHandler(enforce_csrf_checks=True)  # shared, so that the middleware loads once

    def handle_request(self, request):
        client = Client()
        client.handler = self.handler
        url, body, content_type = request.url.raw_path.decode(), request.read(), request.headers.get("Content-Type", "")
        try:
            response = client.generic(request.method, url, body, content_type, headers=dict(request.headers))
            content = _body_of(response)
        finally:
            if current_thread() is not main_thread():
                connection.close()  # as a server does, or the pool would run dry
        cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
        return httpx.Response(response.status_code, headers=[*response.items(), *cookies], content=content)


def _body_of(response):
    async def streamed():
        return b"".join([chunk async for chunk in response])

    if not (response.streaming and response.is_async):
        return response.getvalue()
    with ThreadPoolExecutor(1) as thread:  # Playwright may keep an event loop in this one
        return thread.submit(asyncio.run, streamed()).result()


def transport_for(address):
    return DjangoTransport() if address == IN_PROCESS else httpx.HTTPTransport(verify=NO_AUTHORITIES)


class Visitor(httpx.Client):
    """A browser's session without the browser, signed in if it is given an account."""

    def __init__(self, address=IN_PROCESS, account=None, proxy=None):
        super().__init__(base_url=address, timeout=TIMEOUT, trust_env=False, transport=proxy or transport_for(address))
        self.account, self.server = account, proxy.server if proxy else self.base_url
        if account:
            account.refresh_from_db()  # a link is signed with the time of the last sign-in
        self.get(sign_in_path(account) if account else "/sign-in/")
        self.headers["X-CSRFToken"] = self.cookies[settings.CSRF_COOKIE_NAME]

    def post(self, url, **options):
        self.headers["X-CSRFToken"] = self.cookies[settings.CSRF_COOKIE_NAME]  # signing in changes it
        return super().post(url, **options)

    def socket(self, path, host=None, origin=None):
        """To the server itself, whatever its Host header says."""
        server, host = self.server, host or self.server.netloc.decode()
        cookie = f"{settings.SESSION_COOKIE_NAME}={self.cookies.get(settings.SESSION_COOKIE_NAME)}"
        return connect(
            f"ws://{host}{path}",
            sock=create_connection((server.host, server.port)),
            origin=origin or f"http://{host}",
            additional_headers={"Cookie": cookie},
            open_timeout=TIMEOUT,
        )


class ApiClient(httpx.Client):
    """Calls the API with a token of the account's."""

    def __init__(self, address, account, transport=None):
        transport = transport or transport_for(address)
        headers = {"Authorization": f"Bearer {create_token(account, 'notebook')}"}
        super().__init__(
            base_url=f"{address}/api/v1", headers=headers, timeout=TIMEOUT, trust_env=False, transport=transport
        )


def signed_in(running):
    visitor = Visitor(running.address)
    visitor.get(running.link)
    return visitor


def new_account(**fields):
    return Account.objects.create_user(f"account-{uuid4().hex[:8]}", **fields)


class Team:
    """A project of its own, which keeps tests apart without emptying the database."""

    def __init__(self, address=IN_PROCESS):
        self.address, self.stored = address, StoredSinceNow()
        self.owner = new_account()
        self.project = Project.objects.create_for(self.owner, "Study")

    @cached_property
    def visitor(self):
        return Visitor(self.address, self.owner)

    @cached_property
    def api(self):
        return ApiClient(self.address, self.owner)

    def member(self, role):
        account = new_account()
        Membership.objects.create(project=self.project, account=account, role=role)
        return Visitor(self.address, account)

    def outsider(self, **fields):
        account = new_account(**fields)
        Project.objects.create_for(account, "Another study")
        return Visitor(self.address, account)

    def start(self, kind, inputs=None, name="", **parameters):
        return submit(self.owner, self.project, all_kinds()[kind], inputs or {}, parameters, name)

    def finish(self, kind, inputs=None, **parameters):
        """Runs a job that must succeed."""
        job = wait_for_job(self.start(kind, inputs, **parameters))
        assert job.state == "succeeded", job.error
        return job

    def upload(self, text, name="traces.csv"):
        return save_upload(self.project, ContentFile(text.encode(), name))

    def dataset(self, text):
        """Imports this CSV by a job. `make_dataset` is quicker, where the import does not matter."""
        return self.finish("import-traces", {"file": self.upload(text)}).outputs[0].asset.dataset

    def page(self, url, **query):
        """The text at an address that must answer."""
        response = self.visitor.get(url, params=query or None)
        assert response.status_code == 200
        assert " (--" not in response.text, "A page names a flag of the command line"
        return response.text
