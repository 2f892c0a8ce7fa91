"""Installs the working tree with pip, as users do, in a new environment that has only the declared dependencies."""

import io
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from packaging.requirements import Requirement

from tests.web.product import run, up
from tests.web.samples import checkins_csv
from tests.web.team import signed_in

pytestmark = [pytest.mark.slow, pytest.mark.install]

CHECKOUT = Path(__file__).parents[3]
PACKAGES = ("mobilityweb/", "apps/", "ml/")


def commit_working_tree(checkout, repository):
    """Makes a repository whose one commit is what `git add --all` would stage in the checkout."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=checkout, text=True).split("\0"):
        if (checkout / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkout / name, repository / name)
    git = ["git", "-c", "user.name=Tests", "-c", "user.email=tests@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "--quiet"], ["add", "--all", "--force"], ["commit", "--quiet", "--no-verify", "-mTree"]):
        subprocess.run([*git, *arguments], cwd=repository, check=True)


def link_dependencies(package, site_packages):
    """Links what a package requires, directly or not, from this environment. Unpacking it again would take minutes."""
    pending, seen = [(package, "")], set()
    while pending:
        dependent, extra = pending.pop()
        for requirement in map(Requirement, dependent.requires or []):
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                new = {(requirement.name, each) for each in ("", *requirement.extras)} - seen
                pending += [(distribution(name), each) for name, each in new]
                seen |= new
    for dependency in map(distribution, {name for name, _ in seen}):
        for name in {line.partition("/")[0].partition(",")[0] for line in dependency.read_text("RECORD").splitlines()}:
            if name != "__pycache__" and not (site_packages / name).exists():
                (site_packages / name).symlink_to(dependency.locate_file(name))


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    """By `pip install git+...`."""
    repository, environment = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("venv")
    commit_working_tree(CHECKOUT, repository)
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin" / "python"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        subprocess.run([*pip, "install", "--quiet", "--no-deps", f"git+{repository.as_uri()}"], check=True)
        package = PathDistribution(next(site_packages.glob("mobilityweb-*.dist-info")))
        link_dependencies(package, site_packages)
        subprocess.run([*pip, "check"], check=True)  # the versions are those that the package asks for
        yield SimpleNamespace(package=package, script=environment / "bin" / "mobilityweb")


def test_an_installation_runs_the_main_job_shows_it_and_imports_nothing_from_the_current_folder(installation, tmp_path):
    records = pd.read_csv(io.StringIO(checkins_csv()))
    records[records["user_id"].isin(records["user_id"].unique()[:4])].to_csv(tmp_path / "town.csv", index=False)
    for module in ("apps", "ml", "redis", "pandas"):
        (tmp_path / f"{module}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w'); raise SystemExit(1)")
    options = {"program": [installation.script], "cwd": tmp_path}

    with up("home", **options) as product:
        run("home", "import-traces", "--file", "town.csv", **options)
        training = run("home", "train-linker", "--dataset", "town", "--epochs", "1", **options)
        visitor = signed_in(product)
        page = visitor.get(f"/jobs/{training['id']}/").text
        assert f"{training['metrics']['acc_at_1']:.1%}" in page
        files = {*re.findall(r'"(/static/[^"#]+)', page), "/static/app/map-worker.js", "/static/admin/css/base.css"}
        assert {visitor.get(file).status_code for file in files} == {200}
    assert not (tmp_path / "imported").exists()


def test_the_wheel_holds_what_the_installation_from_git_holds(installation, tmp_path):
    """The wheel is built from the checkout itself, so this also fails if git's copy lags behind the working tree."""
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        built = {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/RECORD")}
    installed = {str(file): file.read_binary() for file in installation.package.files if file.suffix != ".pyc"}
    assert {name for name in installed if name.startswith(PACKAGES)} <= built.keys()
    assert [name for name, content in built.items() if installed.get(name) != content] == []


def test_the_repository_to_install_from_has_the_uncommitted_changes_of_a_git_worktree(tmp_path):
    source, main, worktree, copy = (tmp_path / name for name in ("source", "main", "worktree", "copy"))
    subprocess.run(["git", "init", "--quiet", source], check=True)
    for name in (".gitignore", "changed", "deleted"):
        (source / name).write_text("ignored")
    commit_working_tree(source, main)
    subprocess.run(["git", "worktree", "add", "--quiet", worktree], cwd=main, check=True)
    for name in ("changed", "new", "ignored"):
        (worktree / name).write_text("uncommitted")
    (worktree / "deleted").unlink()

    commit_working_tree(worktree, copy)
    committed = subprocess.check_output(["git", "grep", "", "HEAD"], cwd=copy, text=True).splitlines()
    assert committed == ["HEAD:.gitignore:ignored", "HEAD:changed:uncommitted", "HEAD:new:uncommitted"]
