"""The site of a team's nightly, in headless Chromium."""

import itertools
import re
import subprocess

import pytest
from playwright.sync_api import expect

from regress.model import KnownFailure
from regress.reports.dashboard.site import build_site
from tests.history.stored import Store, command_case, hits, kernel_case, result, toolchain
from tests.history.test_browser import names, paste
from tests.history.test_nightlies import DAY, nightlies

TICKET = "https://tracker.example/issues/4711"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nightly")
    store = Store(folder / "history.db")
    store.now = 1_790_000_000.0  # 2026-09-21
    with store.database:
        store.run(kernel_case("clean"), hits(15), toolchain(23), kind="gate", side="candidate")
        store.run(kernel_case("flaky"), "b", toolchain(23), kind="gate", side="candidate")
        nightlies(store, kernel_case("saturday", xfail=(KnownFailure("a race", ticket=TICKET),)), [0, 0, 14, 13, 15])
        nightlies(store, kernel_case("detour"), [0])
        store.run(kernel_case("detour"), hits(0), toolchain(24))
        nightlies(store, kernel_case("detour"), [0, 7], first=2)
        nightlies(store, kernel_case("clean"), [0, 0, 0])
        nightlies(store, kernel_case("flaky"), [3, 2, 4])
        for count in 1, 0, 1, 0, 1, 1, 0, 0, 1, 0:
            store.run(command_case("rare"), hits(count, 30 if count else 10))
        store.run(command_case("rare"), "xxx", toolchain(22, "nightly-3"), kind="bisect")
        for number in range(30):
            store.run(kernel_case("long"), hits(0), toolchain(22, f"therock-gfx125X-{20261001 + number}"))
        for night, value in enumerate([100, 101, 100, 80]):
            store.now += DAY
            known, new = result("x", "A"), result("x", "A", signature="crash: a new fault")
            store.run(
                command_case("gemm"), [[new if night == 3 else known, result(".", "B", metrics={"tflops": value})]] * 5
            )
        ecc = {"signature": "crash: uncorrectable ECC error"}
        store.run(command_case("many"), [[result("x" if n < 100 else ".", f"T{n}", **ecc) for n in range(250)]])
        store.run(command_case("only-bisected"), "x", kind="bisect", side="a" * 40)
    build_site(store.path, folder / "site")
    return folder / "site"


def test_the_first_screen_lists_what_is_still_open(visit, site):
    page = visit(site, viewport={"width": 1280, "height": 800})
    expect(page.locator("#worse h3")).to_have_text("2 got worse")
    saturday = page.locator("#worse li", has_text="saturday")
    expect(saturday).to_be_in_viewport()
    for text in "Since 2026-09-24", "last run 2026-09-26", "nightly-2 to nightly-3", "now 15/20 on nightly-5":
        expect(saturday).to_contain_text(text)
    expect(saturday.get_by_role("link", name="4711")).to_have_attribute("href", TICKET)
    expect(saturday.get_by_role("link", name="CI job")).to_have_attribute("href", "https://ci.example/3")
    expect(page.locator("#metrics li")).to_contain_text("tflops: 100 to 80")
    expect(page.locator("#new-signatures li")).to_contain_text("crash: a new fault")
    page.locator("#worse a", has_text="detour").click()
    toolchains, commits = page.locator("#change .command code").all_text_contents()
    assert "nightly-2 nightly-3" in toolchains
    assert f"bisect git --good {2:040x} --bad {3:040x}" in commits
    page.get_by_role("link", name="Flakes and signatures").click()
    expect(page.locator("#flakes + .card")).to_contain_text("s::flaky")


def test_every_case_of_a_signature_is_reached_by_a_link_and_by_search(visit, site):
    page = visit(site)
    page.get_by_label("Search").fill("uncorrectable ecc")
    assert len(names(page)) == 100
    page.get_by_label("Search").fill("only-bisected")
    assert names(page) == ["repeat::only-bisected"]
    page.get_by_role("link", name="Flakes and signatures").click()
    page.get_by_role("link", name="All 100 cases").click()
    expect(page.locator("#status")).to_contain_text("100 cases with the signature")
    assert set(names(page)) == {f"repeat::many T{number}" for number in range(100)}


def test_the_rows_follow_the_url_on_back(visit, site):
    page = visit(site)
    page.get_by_label("Search").fill("saturday")
    page.locator(".skip-link").press("Enter")
    page.get_by_label("Search").fill("detour")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("saturday")
    assert (page.url.endswith("?q=saturday"), names(page)) == (True, ["s::saturday"])
    page.locator(".totals a", has_text="flaky").click()
    expect(page.locator(".matrix tbody a", has_text="repeat::rare")).to_be_visible()
    page.locator(".totals a", has_text="flaky").click()
    page.get_by_label("Search").fill("detour")
    page.go_back()
    expect(page.locator(".matrix tbody a")).to_have_text(["s::saturday"])


@pytest.mark.parametrize("width", [1280, 800])
def test_back_keeps_the_place_and_the_column_heads_stay_in_view(visit, site, width):
    page = visit(site, viewport={"width": width, "height": 800})
    page.get_by_role("button", name="Show more").click()
    row = page.locator(".matrix tbody a").nth(170)
    row.scroll_into_view_if_needed()
    expect(page.locator(".matrix thead")).to_be_in_viewport()
    row.click()
    page.wait_for_url("**/cases/*")  # Going back sooner would abort the requests of that page.
    page.go_back()
    expect(row).to_be_in_viewport()


def test_a_rare_flake_has_the_colour_of_its_rate(visit, site):
    page = visit(site)
    page.get_by_label("Search").fill("rare")
    expect(page.locator(".matrix .cell")).to_have_class("cell r1")
    expect(page.locator(".matrix .cell")).to_have_text(re.compile("0/10.*hit in 5 of 10 runs"))


@pytest.mark.parametrize("width", [390, 900, 1280])
def test_chart_labels_do_not_overlap(visit, site, width):
    page = visit(site, viewport={"width": width, "height": 800})
    page.get_by_label("Search").fill("s::long")
    page.locator(".matrix a").click()
    page.wait_for_load_state()
    for chart in page.locator("figure").all():
        boxes = sorted((label.bounding_box() for label in chart.locator(".x text:visible").all()), key=lambda b: b["x"])
        assert len(boxes) >= 2
        assert all(left["x"] + left["width"] <= right["x"] for left, right in itertools.pairwise(boxes))


def test_a_gates_page_names_its_builds_and_opens_the_cause(visit, regress, tmp_path):
    (tmp_path / "suite.toml").write_text(
        '[[cases]]\nname = "a-fixed"\ncommand = "test $V != old"\n'
        '[[cases]]\nname = "b-broke"\ncommand = "test $V = old"\n'
    )
    for value in "other", "new":
        config = f'[toolchains.old]\nenv = {{V = "old"}}\n[toolchains.next]\nenv = {{V = "{value}"}}\n'
        (tmp_path / "regress.toml").write_text(config)
        assert regress("gate", "suite.toml", "--baseline", "old", "--candidate", "next").code == 1
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    page.get_by_role("link", name="Gate 2").click()
    expect(page.locator(".verdict b").first).to_have_text(re.compile(r"next \([0-9a-f]{6}\)"))
    expect(page.locator("details[open] summary")).to_contain_text("b-broke")
    expect(page.locator(".interval").first).to_have_text(re.compile(r"[\d.]+% to [\d.]+%"))


def test_the_command_for_a_range_of_commits_finds_the_commit(visit, regress, tmp_path):
    repo = tmp_path / "repo"
    git = ["git", "-C", repo, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "init", "-q", repo], check=True)
    (repo / "ci").mkdir()
    (repo / "ci/suite.toml").write_text('[[cases]]\nname = "t"\ncommand = "sh test.sh"\ndeterministic = true\n')
    for number in range(5):
        (repo / "ci/test.sh").write_text(f"exit {int(number >= 2)} # {number}")
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", str(number)], check=True)
        if number in (0, 4):
            regress("run", "repo/ci/suite.toml", "-n", 1)
    build_site(tmp_path / "history.db", tmp_path / "site")
    page = visit(tmp_path / "site")
    page.locator("#worse a.name").click()
    line = page.locator("#change .command code").text_content()
    assert line in regress("history").out
    culprit = subprocess.check_output([*git, "rev-parse", "HEAD~2"], text=True).strip()
    assert (
        f'"culprits": [\n    "{culprit}"' in paste(f"{line} --json", "/", REGRESS_CACHE=str(tmp_path / "cache")).stdout
    )
