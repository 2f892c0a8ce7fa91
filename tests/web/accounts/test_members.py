import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from uuid import uuid4

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from playwright.sync_api import expect

from apps.accounts.models import Account, Invitation, Membership, Project
from apps.accounts.owner import ensure_owner, sign_in_path
from tests.web.factories import stub_job
from tests.web.pages import phrases
from tests.web.product import eventually
from tests.web.team import ApiClient, Visitor, new_account

PASSWORD = "a long enough phrase"


@pytest.fixture(autouse=True)
def cheap_password_hashes(monkeypatch):
    """A hash with Django's million rounds takes a third of a second."""
    monkeypatch.setattr(PBKDF2PasswordHasher, "iterations", 1)


def invitation(team, visitor=None, **fields):
    page = (visitor or team.visitor).post(f"/projects/{team.project.pk}/team/invite/", data={"role": "viewer"} | fields)
    return unescape(re.search(r'id="secret"[^>]* value="([^"]+)"', page.text)[1])


def act(visitor, team, account, action, **data):
    member = team.project.memberships.get(account=account)
    return visitor.post(f"/members/{member.pk}/{action}/", data=data, follow_redirects=True).text


def roles(project):
    return dict(project.memberships.values_list("account", "role"))


def test_someone_new_joins_by_a_link_and_is_promoted_and_removed(team, visit):
    page, name = visit(team, f"/projects/{team.project.pk}/team/"), f"ada-{uuid4().hex[:8]}"
    page.get_by_role("link", name="Invite someone").click()
    page.get_by_role("radio", name="Viewer").check()
    page.get_by_role("button", name="Make the link").click()
    link = page.get_by_label("The invitation's link").input_value()
    assert not team.stored.holding(link.split("/")[-2])

    newcomer, account = Visitor(), {"username": name, "password1": PASSWORD, "password2": PASSWORD}
    mistyped = newcomer.post(link, data=account | {"password2": "another phrase"}).text
    assert "match" in mistyped
    assert f'value="{name}"' in mistyped
    assert phrases("joined “Study”", "viewer").search(newcomer.post(link, data=account, follow_redirects=True).text)
    assert Visitor().post(link, data=account | {"username": f"{name}-2"}).status_code == 404

    page.get_by_role("link", name="Back to the team").click()
    page.get_by_label(f"Role of {name}", exact=True).select_option("analyst")
    page.get_by_label(f"Save the role of {name}").click()
    expect(page.get_by_role("status")).to_contain_text("is now analyst")
    assert newcomer.get(f"/projects/{team.project.pk}/run/simulate-city/").status_code == 200
    page.get_by_role("link", name="Remove").click()
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("status")).to_contain_text("no longer a member")
    assert newcomer.get(team.project.get_absolute_url()).status_code == 404
    actions = ["removed", "changed", "added", "invited"]
    assert list(team.project.log.values_list("action", flat=True)) == actions


def test_of_two_accounts_that_use_a_link_at_once_one_joins(team):
    link, rivals = invitation(team), [team.outsider(), team.outsider()]
    for visitor in (*rivals, team.visitor):  # neither a look nor a member uses it up
        assert visitor.get(link, follow_redirects=True).status_code == 200
    team.visitor.post(link)
    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(lambda rival: rival.post(link).status_code, rivals)) == [302, 404]
    assert sorted(roles(team.project).values()) == ["administrator", "viewer"]


@pytest.mark.parametrize(
    "end",
    [
        lambda team, sender: team.project.invitations.update(expires=timezone.now()),
        lambda team, sender: team.visitor.post(f"/invitations/{team.project.invitations.get().pk}/revoke/"),
        lambda team, sender: act(team.visitor, team, sender, "role", role="analyst"),
        lambda team, sender: act(team.visitor, team, sender, "remove"),
        lambda team, sender: Account.objects.filter(pk=sender.pk).update(is_active=False),
    ],
    ids=["expired", "revoked", "sender demoted", "sender removed", "sender deactivated"],
)
def test_an_invitation_ends(team, end):
    sender, outsider = team.member("administrator"), team.outsider(email="ada@example.org")
    Project.objects.create_for(sender.account, "Where they still administer")
    link = invitation(team, sender, email="ada@example.org")
    assert "ada@example.org" in team.page(f"/projects/{team.project.pk}/team/")
    end(team, sender.account)
    assert "This invitation has ended" in outsider.post(link).text
    assert "ada@example.org" not in team.page(f"/projects/{team.project.pk}/team/")


def edit_in_admin(team, account, /, **changes):
    """The account's row of the project's form."""
    form = {"name": "Study"}
    for row, member in enumerate(team.project.memberships.order_by("pk")):
        fields = {"id": member.pk, "account": member.account_id, "role": member.role}
        fields |= changes if member.account == account else {}
        form |= {f"memberships-{row}-{name}": value for name, value in fields.items()}
    form |= {"memberships-TOTAL_FORMS": row + 1, "memberships-INITIAL_FORMS": row + 1}
    admin = team.outsider(is_staff=True, is_superuser=True)
    assert admin.post(f"/admin/accounts/project/{team.project.pk}/change/", data=form).status_code == 302


def deactivate(team, account):
    form = {
        "username": account.username,
        "email": account.email,
        "date_joined_0": "2024-01-01",
        "date_joined_1": "0:00",
    }
    admin = team.outsider(is_staff=True, is_superuser=True)
    assert admin.post(f"/admin/accounts/account/{account.pk}/change/", data=form).status_code == 302


def restore(team, account):
    Account.objects.filter(pk=account.pk).update(is_active=True)
    team.project.memberships.update_or_create(account=account, defaults={"role": "administrator"})


def is_open(team, link):
    return Visitor().get(link).status_code == 200


@pytest.mark.parametrize(
    "end",
    [
        lambda team, sender: act(team.visitor, team, sender, "role", role="analyst"),
        lambda team, sender: edit_in_admin(team, sender, role="viewer"),
    ],
    ids=["on the page", "in the admin"],
)
def test_an_invitation_that_ended_with_a_demotion_stays_ended(team, end):
    sender = team.member("administrator")
    theirs, another = invitation(team, sender, email="ada@example.org"), invitation(team)
    end(team, sender.account)
    restore(team, sender.account)
    assert (is_open(team, theirs), is_open(team, another)) == (False, True)
    assert team.project.log.get(action="revoked").name == "ada@example.org"


@pytest.mark.parametrize(
    ("end", "elsewhere"),
    [
        (lambda team, her: act(team.visitor, team, her.account, "remove"), 200),
        (lambda team, her: act(her, team, her.account, "remove"), 200),
        (lambda team, her: edit_in_admin(team, her.account, DELETE="on"), 200),
        (lambda team, her: edit_in_admin(team, her.account, account=new_account().pk), 200),
        (lambda team, her: deactivate(team, her.account), 401),
    ],
    ids=["removed", "left", "removed in the admin", "replaced in the admin", "deactivated"],
)
def test_a_removal_ends_her_invitations_and_her_tokens_access_for_good(team, end, elsewhere):
    her, job = team.member("administrator"), stub_job(team)
    sent, unaddressed = invitation(team, her, email="bo@example.org"), invitation(team)
    received, unrelated = invitation(team, email="Ada@example.org"), invitation(team, email="cy@example.org")
    her.post("/account/", data={"email": "ada@example.org"})
    her.account.refresh_from_db()
    old, own = ApiClient(team.address, her.account), Project.objects.create_for(her.account, "Her own")
    end(team, her)
    restore(team, her.account)
    assert [is_open(team, link) for link in (sent, received, unaddressed, unrelated)] == [False, False, False, True]

    project = f"/projects/{team.project.pk}"
    refused = [old.get(project), old.get(f"/jobs/{job.pk}"), old.post(f"{project}/jobs/simulate-city", json={})]
    assert {answer.status_code for answer in refused} == {404 if elsewhere == 200 else 401}
    assert old.get(f"/projects/{own.pk}").status_code == elsewhere
    assert ApiClient(team.address, her.account).get(project).status_code == 200
    if elsewhere == 200:
        assert [each["id"] for each in old.get("/projects").json()["results"]] == [own.pk]
        assert her.get("/account/tokens/").text.count("Does not open “Study”") == 1


def test_an_invitation_admits_only_its_address_and_that_once(team):
    replaced, link = (invitation(team, email="Ada@example.org") for _ in range(2))
    assert not is_open(team, replaced)
    for other in (team.outsider(), team.outsider(email="eve@example.org")):
        assert "is for another address" in other.post(link).text
    assert team.outsider(email="ada@example.org").post(link).status_code == 302
    assert len(roles(team.project)) == 2
    again = team.visitor.post(f"/projects/{team.project.pk}/team/invite/", data={"email": "ada@example.org"})
    assert "is a member already" in again.text

    name = f"bo-{uuid4().hex[:8]}"
    account = {"username": name, "email": "eve@example.org", "password1": PASSWORD, "password2": PASSWORD}
    Visitor().post(invitation(team, email="bo@example.org"), data=account)
    assert team.project.memberships.get(account__username=name).account.email == "bo@example.org"


def test_a_reload_makes_no_second_invitation_or_token(team):
    for url, fields, rows in [
        (f"/projects/{team.project.pk}/team/invite/", {"role": "viewer"}, team.project.invitations),
        ("/account/tokens/", {"name": "laptop"}, team.owner.tokens),
    ]:
        form = fields | {"csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', team.page(url))[1]}
        assert 'id="secret"' in team.visitor.post(url, data=form).text
        assert "sent twice" in team.visitor.post(url, data=form, follow_redirects=True).text
        rows.get().delete()  # nor once the first is used or revoked
        team.visitor.post(url, data=form)
        assert not rows.exists()


@pytest.mark.parametrize(
    ("url", "field", "button"),
    [("/projects/{}/team/invite/", "#id_email", "Make the link"), ("/account/tokens/", "#id_name", "Make a token")],
)
def test_a_double_click_sends_a_form_once_since_only_the_first_answer_has_the_secret(team, visit, url, field, button):
    page = visit(team, url.format(team.project.pk))
    page.fill(field, "ada@example.org")
    page.route(page.url, lambda route: route.fulfill(status=204))  # the page stays, as while an answer is on its way
    page.evaluate("window.sent = 0; addEventListener('submit', () => sent++)")
    page.get_by_role("button", name=button).dblclick()
    assert page.evaluate("sent") == 1


def test_the_migration_ends_what_earlier_removals_and_demotions_left_open(team):
    back, stayed, demoted, promoted = (team.member("administrator").account for _ in range(4))
    inactive, calm = new_account(is_active=False), Project.objects.create_for(team.owner, "Calm")

    def logged(project, action, subject, **fields):
        project.log.create(action=action, subject=subject, **fields)

    def invited(project, email="", sender=team.owner):
        expires = timezone.now() + Invitation.LIFE
        made = project.invitations.create(sender=sender, email=email, digest=uuid4().hex, expires=expires)
        logged(project, "invited", str(made), name=email)
        return made

    with transaction.atomic():
        old, other, _ = (each.tokens.create(digest=uuid4().hex) for each in (back, stayed, inactive))
        invited(team.project, "whoever@example.org")
        logged(team.project, "removed", f"account #{back.pk}")
        new, kept = back.tokens.create(digest=uuid4().hex), [invited(team.project), invited(calm, "bo@example.org")]
        invited(team.project, sender=demoted)
        team.project.memberships.filter(account=demoted).update(role="viewer")
        invited(team.project, sender=promoted)
        logged(team.project, "changed", f"account #{promoted.pk}", detail="from administrator to viewer")
        used, _ = invited(calm, "ada@example.org"), invited(calm, "ada@example.org")
        logged(calm, "added", "account #0", detail=f"as viewer, by {used} from owner")
        used.delete()

        loader = MigrationLoader(connection)
        with connection.schema_editor() as editor:
            migration = loader.get_migration("accounts", "0005_ended_access")
            migration.apply(loader.project_state(("accounts", "0004_token_closed_projects")), editor)
        assert set(Invitation.objects.filter(project__in=[team.project, calm])) == set(kept)
        assert [list(token.closed_projects.all()) for token in (old, new, other)] == [[team.project], [], []]
        assert not inactive.tokens.exists()
        transaction.set_rollback(True)


def test_the_last_administrator_can_neither_leave_nor_step_down(team):
    absent, viewer = team.member("administrator").account, team.member("viewer")
    Account.objects.filter(pk=absent.pk).update(is_active=False)
    assert "only administrator" in act(team.visitor, team, team.owner, "remove")
    assert "only administrator" in act(team.visitor, team, team.owner, "role", role="viewer")
    assert "these roles" in act(team.visitor, team, viewer.account, "role", role="owner")
    act(team.visitor, team, viewer.account, "role", role="administrator")
    act(team.visitor, team, team.owner, "remove")
    assert roles(team.project) == dict.fromkeys([absent.pk, viewer.account.pk], "administrator")


def test_a_viewer_can_leave(team):
    viewer = team.member("viewer")
    assert "no longer a member" in act(viewer, team, viewer.account, "remove")
    assert list(roles(team.project)) == [team.owner.pk]


def test_two_administrators_cannot_both_leave_at_once(team):
    both = {each: team.project.memberships.get(account=each.account) for each in (team.visitor, team.member("analyst"))}
    team.project.memberships.update(role="administrator")

    def both_wait():
        with connection.cursor() as cursor:
            cursor.execute("SELECT DISTINCT pid FROM pg_locks WHERE NOT granted")
            return cursor.rowcount >= 2

    with ThreadPoolExecutor() as threads, transaction.atomic():
        Project.objects.select_for_update().get(pk=team.project.pk)
        for visitor, member in both.items():
            threads.submit(visitor.post, f"/members/{member.pk}/remove/")
        eventually(both_wait)
    assert list(roles(team.project).values()) == ["administrator"]


def test_the_admin_keeps_an_administrator_and_logs_its_changes(team):
    admin, member = team.outsider(is_staff=True, is_superuser=True), team.project.memberships.get()
    form = {"name": "Study", "memberships-TOTAL_FORMS": 2, "memberships-INITIAL_FORMS": 1}
    form |= {"memberships-0-id": member.pk, "memberships-0-account": team.owner.pk, "memberships-0-role": "viewer"}
    form |= {"memberships-1-account": admin.account.pk, "memberships-1-role": "analyst"}
    change = f"/admin/accounts/project/{team.project.pk}/change/"
    delete = f"/admin/accounts/account/{team.owner.pk}/delete/"
    assert "needs an administrator" in admin.post(change, data=form).text
    assert "would have no administrator" in admin.post(delete, data={"post": "yes"}).text

    admin.post(change, data=form | {"memberships-1-role": "administrator"})
    admin.post(delete, data={"post": "yes"})
    assert set(team.project.log.values_list("who", "way", "action", "name")) == {
        (admin.account.username, "admin", action, account.username)
        for action, account in [("changed", team.owner), ("added", admin.account), ("removed", team.owner)]
    }


def test_the_migration_gives_every_project_an_administrator(database):
    loader = MigrationLoader(connection)
    with transaction.atomic():
        viewer, gone, first, second = new_account(), new_account(is_active=False), new_account(), new_account()
        shared, viewed, empty = (Project.objects.create(name="Old") for _ in range(3))
        for account in (viewer, gone, first, second):
            shared.memberships.create(account=account, role="viewer" if account == viewer else "analyst")
        viewed.memberships.create(account=viewer, role="viewer")
        with connection.schema_editor() as editor:
            migration = loader.get_migration("accounts", "0003_administrators")
            migration.apply(loader.project_state(("accounts", "0002_teams")), editor)
        appointed = Membership.objects.filter(role="administrator", project__in=[shared, viewed, empty])
        assert [member.account for member in appointed.order_by("project")] == [first, ensure_owner(), ensure_owner()]
        transaction.set_rollback(True)


def test_an_account_sets_its_address(team):
    assert 'value="ada@"' in team.visitor.post("/account/", data={"email": "ada@"}).text
    team.visitor.post("/account/", data={"email": "ada@example.org"})
    assert Account.objects.get(pk=team.owner.pk).email == "ada@example.org"


@pytest.mark.parametrize("door", ["/sign-in/", "/admin/login/"])
def test_five_wrong_passwords_lock_one_name_out_until_a_link_is_used(database, door):
    account, colleague = new_account(password=PASSWORD, is_staff=True), new_account(password=PASSWORD, is_staff=True)

    def attempt(who, password):
        return Visitor().post(door, data={"username": who.username, "password": password})

    assert [attempt(account, "wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    locked = attempt(account, PASSWORD)
    assert (locked.status_code, locked.headers["retry-after"]) == (429, "900")
    assert "15 minutes" in locked.text
    assert attempt(colleague, PASSWORD).status_code == 302
    assert Visitor(account=account).get("/account/").status_code == 200
    assert attempt(account, PASSWORD).status_code == 302


def test_stale_links_lock_nobody_out(database):
    visitor = Visitor()
    for _ in range(6):
        assert visitor.get("/sign-in/link/?token=stale").headers["location"] == "/sign-in/"
    assert visitor.get(sign_in_path(new_account())).headers["location"] == "/"


def test_a_script_in_a_page_does_not_run_and_fails_a_test(team, visit):
    page = visit(team, "/account/")
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<p id=planted onclick=\"this.remove()\">Text</p>')")
    with page.context.expect_event("weberror"):
        page.click("#planted")
    assert page.locator("#planted").count() == 1
    assert "CSP script-src" in str(visit.faults.pop())
