import re

import pytest

from regress.db import writing
from regress.errors import InputError
from regress.reports.dashboard.site import build_site
from tests.history.stored import Store, command_case, hits, kernel_case, result, toolchain


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_rebuilding_removes_only_what_regress_wrote(store, tmp_path):
    site = tmp_path / "site"
    store.run(command_case(), "x.")
    build_site(store.path, site)
    [page] = (site / "cases").iterdir()
    (site / "cases" / "saved-copy.html").write_bytes(page.read_bytes())
    for name in "CNAME", "cases/notes.html", "assets/logo.css":
        (site / name).write_text("mine")
    before = files_in(site)
    other = Store(tmp_path / "other.db")
    with other.database:
        other.run(command_case("another"), ".")
    assert build_site(other.path, site).removed == 1
    assert before - files_in(site) == {f"cases/{page.name}"}


@pytest.mark.parametrize("how", [{"args": ["--db", "histroy.db"]}, {"env": {"REGRESS_DB": "histroy.db"}}])
def test_a_mistyped_database_leaves_a_built_site_as_it_is(regress, store, tmp_path, how):
    store.run(command_case(), "x.")
    build_site(store.path, tmp_path / "site")
    before = {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path) if name.startswith("site")}
    done = regress("dashboard", "--out", "site", *how.get("args", []), env=how.get("env"))
    assert (done.code, "histroy.db" in done.err, (tmp_path / "histroy.db").exists()) == (2, True, False)
    assert {name: (tmp_path / name).read_bytes() for name in files_in(tmp_path) if name.startswith("site")} == before


def test_a_page_of_the_users_is_never_overwritten(store, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    (site / "index.html").write_text("mine")
    with pytest.raises(InputError, match=r"index\.html was not written by regress"):
        build_site(store.path, site)
    assert (files_in(site), (site / "index.html").read_text()) == ({"index.html"}, "mine")


def test_any_name_gives_a_short_file_name_of_its_own(store, tmp_path):
    names = ["../../up", "/etc/x", "a/b", "a_b", "A_B", "é", "è", "T" * 500, "T" * 499 + "U"]
    store.run(command_case(), [[result("x", name) for name in names]])
    build_site(store.path, tmp_path / "deep" / "site")
    pages = files_in(tmp_path / "deep" / "site" / "cases")
    assert len(pages) == len(names)
    assert all(re.fullmatch(r"[a-z0-9-]{1,80}\.html", page) for page in pages)
    assert all(name.startswith("site/") for name in files_in(tmp_path / "deep"))


def test_it_is_built_while_a_run_holds_the_write_lock(regress, store, tmp_path):
    store.run(kernel_case(), hits(3), toolchain(22), status="running")
    store.run(command_case(), "x", kind="gate", status="running")
    with store.database.writing() as connection:
        writing.add_run(connection, "run", 0, {})
        done = regress("dashboard", "--out", "site", timeout=60)
    assert (done.code, done.out.splitlines()[-1]) == (0, str(tmp_path / "site" / "index.html"))
    assert "from 2 runs" in (tmp_path / "site" / "index.html").read_text()
    assert "unfinished" in (tmp_path / "site" / "decisions.html").read_text()


def test_every_link_leads_to_a_file_of_the_site(store, tmp_path):
    for version, count in (22, 0), (23, 12):
        for size in 1, 2:
            store.run(kernel_case(params={"size": size}), hits(count * (size - 1)), toolchain(version))
        store.run(kernel_case(params={"size": 1}), hits(1), toolchain(version), runner="hip")
    build_site(store.path, tmp_path / "site")
    links = {
        (page.parent / link).resolve()
        for page in (tmp_path / "site").rglob("*.html")
        for link in re.findall(r'(?:href|src)="(?!data:)([^"?#]+)', page.read_text())
    }
    assert links == {(tmp_path / "site" / name).resolve() for name in files_in(tmp_path / "site")}


def test_a_rerun_makes_as_many_attempts_as_the_last_run(store, tmp_path):
    store.run(kernel_case(), "." * 299 + "x", toolchain(22))
    build_site(store.path, tmp_path / "site")
    [page] = (tmp_path / "site/cases").iterdir()
    assert "--toolchain llvm@22 -n 300" in page.read_text()
