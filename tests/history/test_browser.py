"""The site in headless Chromium. `visit` fails a test on a console error or a request that leaves the site."""

import functools
import http.server
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from regress.model import Device
from regress.reports.dashboard.site import build_site
from regress.resources import shipped
from tests.history.stored import Store, command_case, hits, kernel_case, result, toolchain

NASTY = "</script><img src=x onerror=alert(1)><!-- \"'`$(touch pwned) ../" + "N" * 500
GPUS = [Device("node", str(number), "gfx1250") for number in range(2)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a site é")
    store = Store(folder / "history.db")
    with store.database:
        for version in range(10, 20):
            on = toolchain(version)
            store.run(kernel_case("broke"), hits(14 * (version == 19)), on)
            store.run(kernel_case("broke"), hits(0), on, runner="hip", devices=GPUS)
            store.run(kernel_case("odd-gpu", "other", arch="gfx950"), "x." * 20, on, runner="hip", devices=GPUS)
        store.run(command_case("many"), [[result(".", f"Suite.Test{number}") for number in range(110)]])
        store.run(command_case("text"), [[result("x", NASTY, signature=NASTY, log=NASTY, metrics={NASTY: 1})]])
        store.run(kernel_case("step"), "x", toolchain(99, "a-bisects-step"), kind="bisect")
    build_site(store.path, folder / "site")
    return folder / "site"


def names(page):
    return page.locator(".matrix tbody a").all_text_contents()


def test_the_overview_leads_from_what_got_worse_to_where_it_changed(visit, site):
    page = visit(site)
    expect(page.locator("#worse li")).to_have_text(re.compile(r"s::broke simulated.*0/20 on llvm@18.*14/20", re.S))
    page.locator("#worse a").click()
    expect(page.locator("#change code")).to_contain_text("llvm@18 llvm@19")
    expect(page.locator("figure .change").first).to_have_attribute("x1", "90.0%")
    assert [page.locator(f"#attempts tbody tr:first-child .ticks {tag}").count() for tag in "bi"] == [14, 6]
    page.get_by_text("also: hip gfx1250").click()
    expect(page.locator(".facts .badge")).to_have_text("pass")
    page.get_by_role("link", name="Flakes and signatures").click()
    page.get_by_role("link", name="other::odd-gpu").first.click()
    expect(page.get_by_text("device node 0 differs from the rest: it hit 20/20")).to_be_visible()


def test_filters_and_order_are_kept_in_the_url(visit, site):
    page = visit(site)
    assert (len(names(page)), names(page)[0]) == (100, "s::broke")
    page.get_by_role("button", name="Show more").click()
    assert len(names(page)) == 114
    for label, value, expected in [
        ("Suite", "s", ["s::broke", "s::broke"]),
        ("Verdict", "flaky", ["s::broke", "other::odd-gpu"]),
        ("Runner", "simulated", ["s::broke"]),
        ("Architecture", "gfx950", ["other::odd-gpu"]),
    ]:
        page.locator("form").get_by_label(label).select_option(value)
        assert names(page) == expected
        page.get_by_role("button", name="Clear the filters").click()
    page.locator("form").get_by_label("Verdict").select_option("flaky")
    page.get_by_role("button", name="llvm@18").click()
    page.reload()
    assert names(page) == ["other::odd-gpu", "s::broke"]
    expect(page.locator("[aria-sort=descending]")).to_contain_text("llvm@18")
    page.get_by_role("button", name="llvm@18").click()
    assert names(page) == ["s::broke", "other::odd-gpu"]
    page.locator("form").get_by_label("Toolchains").select_option("all")
    headers = page.locator(".matrix thead button").all_inner_texts()[2:]
    assert [header.split()[0] for header in headers] == [f"llvm@{version}" for version in range(10, 20)]


def test_the_keyboard_is_enough(visit, site):
    page = visit(site)
    page.keyboard.press("/")
    page.keyboard.type("TEST107")
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.matrix a')"):
            break
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Suite.Test107")


def test_users_text_stays_text_and_nothing_overflows_a_phone(visit, site):
    page = visit(site, viewport={"width": 360, "height": 700})
    [link] = page.locator(".matrix a", has_text=NASTY).all()
    for path in [link.get_attribute("href"), "flakes.html", "index.html"]:
        page.goto(f"{site.as_uri()}/{path}")
        assert NASTY in page.locator("main").inner_text()
        assert page.evaluate("[document.images.length, document.documentElement.scrollWidth]") == [0, 360]


def test_the_theme_follows_the_system_until_one_is_chosen_on_a_static_host(visit, site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/site", color_scheme="dark")
        red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
        assert page.evaluate(red) < 50
        page.get_by_role("button", name="Light").click()
        page.get_by_role("link", name="Gates and bisects").click()
        page.wait_for_load_state()
        assert page.evaluate(red) > 200
        server.shutdown()


def paste(line, cwd, **env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        line, shell=True, cwd=cwd, env=os.environ | {"PATH": path} | env, capture_output=True, text=True
    )


def test_an_empty_database_says_what_to_run(visit, tmp_path):
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    expect(page.locator("h1")).to_have_text("No runs yet")
    first, *_, last = page.locator(".command code").all_text_contents()
    paste(f"{first}; {last}", tmp_path, REGRESS_DB="history.db")
    page.reload()
    assert len(names(page)) == 1


def test_a_real_gate_and_the_commands_on_its_cases_page(visit, regress, tmp_path):
    suite = shipped("suites") / "mfma-convergence.toml"
    regress("gate", suite, "-k", "mfma_16x16", "--baseline", "llvm@23", "--candidate", "llvm@22")
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    assert re.search(r"gate 1 .* reject +llvm@23 → llvm@22 +1 regressed", regress("history").out)
    page.get_by_role("link", name="Gate 1").click()
    expect(page.locator("h1")).to_have_text("Reject")
    expect(page.locator(".diff ins", has_text="v_mfma_scale")).to_be_visible()
    page.locator("table a").click()
    expect(page.locator(".finding .listing")).to_contain_text("s_and_saveexec_b64")
    bisect, _, replay, rerun = page.locator(".command code").all_text_contents()
    found = paste(f"{bisect} --json", "/")
    assert (found.returncode, '"culprits": [\n    "llvm@23"' in found.stdout) == (0, True), found
    assert [paste(line, "/").returncode for line in (replay, rerun)] == [1, 0]


def test_a_repeats_command_is_pasted_with_its_quotes(visit, regress, tmp_path):
    script = """echo "it's \\$(touch pwned) <b>"; echo ran >> count"""
    regress("repeat", "-n", 1, "--name", "a 'b' $c", "--fail-on", r"it's \$", "--", "sh", "-c", script)
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    page.locator(".matrix a").click()
    paste(page.locator("#rerun code").text_content(), "/")
    rows = regress("history", "--json").json["results"]
    assert [(row["case"], row["hits"]) for row in rows] == [("repeat::a 'b' $c", 1), ("repeat::a 'b' $c", 20)]
    assert not (tmp_path / "pwned").exists()


def test_a_real_bisect_shows_its_culprit(visit, regress, tmp_path):
    git = ["git", "-C", tmp_path / "repo", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    for number in range(6):
        (tmp_path / "repo" / "test.sh").write_text(f"exit {int(number >= 4)} # {number}")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", f"{number} {NASTY}"], check=True)
    ends = "--repo", "repo", "--good", "HEAD~5", "--bad", "HEAD"
    regress("bisect", "git", *ends, "--deterministic", "--", "sh", "test.sh", env={"REGRESS_CACHE": str(tmp_path)})
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    assert names(page) == []
    page.get_by_role("link", name="Bisect 1").click()
    culprit = subprocess.check_output([*git, "rev-parse", "HEAD~1"], text=True).strip()
    expect(page.locator(".culprits")).to_have_text(f"{culprit} 4 {NASTY}")
    expect(page.locator("tr.marked")).to_contain_text(culprit[:12])
    filled = "bars => [0, 1, 2, 3, 4, 5].filter(at => bars.isPointInFill(new DOMPoint((at + 0.5) / 6 * 100, 50)))"
    assert page.locator(".bars").evaluate(filled) == [4]
