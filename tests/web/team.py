"""Accounts, sessions and jobs on the running product."""

from functools import cached_property
from socket import create_connection
from uuid import uuid4

import httpx
from django.conf import settings
from django.core.files.base import ContentFile
from websockets.sync.client import connect

from apps.accounts.models import Account, Membership, Project
from apps.accounts.owner import sign_in_path
from apps.accounts.tokens import create_token
from apps.catalog.uploads import save_upload
from apps.jobs.registry import all_kinds
from apps.jobs.submit import submit
from tests.web.product import PATIENCE, eventually


class Visitor(httpx.Client):
    def __init__(self, address, account=None, proxy=None):
        super().__init__(base_url=address, timeout=PATIENCE, trust_env=False, transport=proxy)
        self.account, self.server = account, proxy.server if proxy else self.base_url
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
            open_timeout=PATIENCE,
        )


class Script(httpx.Client):
    """Calls the API with a token of the account's."""

    def __init__(self, address, account, **options):
        headers = {"Authorization": f"Bearer {create_token(account, 'notebook')}"}
        super().__init__(base_url=f"{address}/api/v1", headers=headers, timeout=PATIENCE, trust_env=False, **options)


def signed_in(running):
    visitor = Visitor(running.address)
    visitor.get(running.link)
    return visitor


def new_account(**fields):
    return Account.objects.create_user(f"account-{uuid4().hex[:8]}", **fields)


def ended(job):
    def has_ended():
        job.refresh_from_db()
        return not job.is_active

    eventually(has_ended)
    return job


class Team:
    """A project of its own, which keeps tests apart without emptying the database."""

    def __init__(self, address):
        self.address = address
        self.owner = new_account()
        self.project = Project.objects.create_for(self.owner, "Study")
        self.visitor = Visitor(address, self.owner)

    @cached_property
    def api(self):
        return Script(self.address, self.owner)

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
        job = ended(self.start(kind, inputs, **parameters))
        assert job.state == "succeeded", job.error
        return job

    def upload(self, text, name="traces.csv"):
        return save_upload(self.project, ContentFile(text.encode(), name))

    def dataset(self, text):
        return self.finish("import-traces", {"file": self.upload(text)}).outputs[0].asset.dataset

    def page(self, url, **query):
        response = self.visitor.get(url, params=query or None)
        assert response.status_code == 200
        assert " (--" not in response.text, "A page names a flag of the command line"
        return response.text
