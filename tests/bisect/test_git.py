"""`bisect git` with a command, on real repositories."""

import os
import signal
import subprocess
import sys
import time

import click
import pytest

from regress import api
from regress.cli.main import cli
from regress.errors import InputError
from tests.bisect.repositories import FLAKY, SURE, Repo, fingerprint, linear

pytestmark = pytest.mark.usefixtures("private_cache")

SOUND = ("--deterministic", "--", "sh", "-c", "test ! -e bug")
# The test can only pass on what the build left, and each build is logged.
BUILT = ("--", "sh", "-c", FLAKY.format("built-rate"))


def logged_build(log):
    return "--build", f"cp rate built-rate && test ! -e broken && echo $REGRESS_COMMIT >> '{log}'"


@pytest.fixture
def flaky(tmp_path):
    return linear(tmp_path / "a répo", 33, {0: {"rate": 0}, 21: {"rate": 60}})


@pytest.fixture
def log(tmp_path):
    return tmp_path / "builds.log"


def test_a_flaky_culprit_is_found_and_the_users_repository_is_untouched(regress, flaky, log):
    (flaky.folder / "rate").write_text("100")
    (flaky.folder / "staged").write_text("work in progress")
    flaky.git("add", "staged")
    before = fingerprint(flaky.folder)
    as_in_a_hook = {"GIT_DIR": str(flaky.folder / ".git"), "GIT_INDEX_FILE": str(flaky.folder / ".git/index")}
    done = regress(*flaky.ends("c0"), "--json", *SURE, *logged_build(log), *BUILT, env=as_in_a_hook)
    found, builds = done.json, log.read_text().split()
    assert (done.code, found["status"], found["culprits"]) == (0, "found", [flaky.ids["c21"]])
    assert found["probability"] >= 0.95
    assert found["builds"] == len(builds) == len(set(builds))
    assert found["runs"] == sum(each["count"]["runs"] for each in found["levels"][0]["tried"])
    assert fingerprint(flaky.folder) == before


def test_the_python_api_leaves_the_callers_git_variables_alone(tmp_path, monkeypatch):
    repo = linear(tmp_path / "repo", 3, {1: {"bug": ""}})
    monkeypatch.setenv("GIT_DIR", str(repo.folder / ".git"))
    environment, files, unset = dict(os.environ), fingerprint(repo.folder), 'test -z "$GIT_DIR"'
    test = {"build": unset, "command": f"{unset} && test ! -e bug", "db": tmp_path / "history.db"}
    assert api.bisect(repo.folder, good="main~2", bad="main", **test).data["culprits"] == [repo.ids["c1"]]
    assert (os.environ, fingerprint(repo.folder)) == (environment, files)


def test_builds_are_reused_by_a_later_bisect_unless_told_otherwise(bisect, flaky, log):
    first = bisect(*flaky.ends("c0"), *logged_build(log), *BUILT)
    again = bisect(*flaky.ends("c0"), *logged_build(log), *BUILT)
    assert again.culprits == first.culprits
    builds = log.read_text().split()
    assert again.builds < first.builds
    assert first.builds + again.builds == len(builds) == len(set(builds))
    assert bisect(*flaky.ends("c20", "c21"), "--rebuild", *logged_build(log), *BUILT).builds == 2


def test_a_kept_build_that_is_damaged_is_built_again(bisect, tmp_path, private_cache):
    arguments = (*linear(tmp_path / "repo", 2, {1: {"bug": ""}}).ends("c0"), "--build", "true", *SOUND)
    bisect(*arguments)
    emptied, deleted = private_cache.rglob("regress-built")
    emptied.write_text("")
    deleted.unlink()
    again = bisect(*arguments)
    assert (again.status, again.builds) == ("found", 2)


def test_an_edited_build_script_makes_earlier_builds_stale(bisect, tmp_path):
    repo, script = linear(tmp_path / "repo", 2, {1: {"cause": ""}}), tmp_path / "build.sh"
    script.write_text("true")
    same = bisect(*repo.ends("c0"), "--build", f"sh {script}", *SOUND)
    assert same.status == "no_change"
    assert "installs outside its checkout" in same.notes[0]
    script.write_text("cp cause bug; true")
    assert bisect(*repo.ends("c0"), "--build", f"sh {script}", *SOUND).status == "found"


def test_an_incremental_build_finds_its_path_and_its_files_as_it_left_them(bisect, tmp_path, log):
    repo = linear(tmp_path / "repo", 9, {0: {"slow.c": "", "rate": 0}, 6: {"rate": 100}})
    build = f"test slow.o -nt slow.c || {{ sleep 0.02; touch slow.o; echo slow >> {log}; }}; echo $PWD/rate > where"
    found = bisect(*repo.ends("c0"), "--incremental", "--build", build, "--", "sh", "-c", FLAKY.format("$(cat where)"))
    assert found.culprits == [repo.ids["c6"]]
    assert log.read_text() == "slow\n"


def test_disk_use_is_bounded_and_nothing_is_built_twice(bisect, tmp_path, log, private_cache):
    repo = linear(tmp_path / "repo", 65, {41: {"bug": ""}})
    usage = f"find {private_cache} -name big | wc -l >> {tmp_path}/kept"
    build = f"head -c 1000000 /dev/zero > big; {usage}; echo $REGRESS_COMMIT >> {log}"
    assert bisect(*repo.ends("c0"), "--disk", "3.5M", "--build", build, *SOUND).culprits == [repo.ids["c41"]]
    assert max(map(int, (tmp_path / "kept").read_text().split())) == 4  # The one being built is beyond the limit.
    assert len(set(log.read_text().split())) == len(log.read_text().split()) == 8


def test_a_suites_build_step_finds_its_work_again_on_resume(bisect, flaky, log, tmp_path):
    build = f"test -e built-rate || {{ {logged_build(log)[1]}; }}"
    (tmp_path / "s.toml").write_text(f"[[cases]]\nname = 'a'\nbuild = \"{build}\"\ncommand = '{BUILT[-1]}'")
    options = (*flaky.ends("c20", "c21"), "--suite", "s.toml", "--toolchain", "plain", "-j", 1)
    (tmp_path / "regress.toml").write_text("toolchains.plain.env.A = '1'")
    assert bisect(*options, "--max-runs", 4).status == "inconclusive"
    assert bisect(*options, "--resume", "latest", "--max-runs", 8).runs == 8
    assert len(log.read_text().split()) == 2


def test_a_command_is_not_held_up_by_a_file_that_is_only_named_clang(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 2, {0: {"bin/clang": "#!/bin/sh\n"}, 1: {"bug": ""}})
    assert bisect(*repo.ends("c0"), *SOUND).status == "found"
    with pytest.raises(InputError, match="is not a clang"):
        bisect(*repo.ends("c0"), "--compiler", "bin/clang", *SOUND)


def test_kernel_caches_are_kept_apart(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 5, {0: {"kernel": "ok"}, 3: {"kernel": "bad"}})
    cached = 'mkdir -p "$TRITON_CACHE_DIR"; cp -n kernel "$TRITON_CACHE_DIR"; grep -q ok "$TRITON_CACHE_DIR/kernel"'
    assert bisect(*repo.ends("c0"), "--deterministic", "--", "sh", "-c", cached).culprits == [repo.ids["c3"]]


@pytest.mark.parametrize(
    "how",
    [
        ("--build", "test ! -e broken", *SOUND),
        ("--", "sh", "-c", "test -e broken && exit 125; test ! -e bug"),
        ("--deterministic", "--", "./check"),
    ],
    ids=["build fails", "exit 125", "program missing"],
)
def test_a_culprit_among_untestable_commits_gives_their_range(bisect, tmp_path, how):
    sound = {"broken": None, "check": "#!/bin/sh\ntest ! -e bug"}
    repo = linear(tmp_path / "repo", 12, {0: sound, 4: {"broken": "", "check": None}, 5: {"bug": ""}, 7: sound})
    found = bisect(*repo.ends("c0"), *how)
    assert (found.code, found.status) == (0, "range")
    assert found.culprits == [repo.ids[f"c{number}"] for number in (4, 5, 6, 7)]


def test_likely_paths_are_built_first_and_rule_nothing_out(bisect, tmp_path):
    changes = {9: {"gpu/a": ""}, 41: {"gpu/b": "", "bug": ""}, 50: {"other": ""}}
    repo, likely = linear(tmp_path / "repo", 65, changes), ("--likely", "gpu", "--likely", "*.td")
    found = bisect(*repo.ends("c0"), *likely, *SOUND)
    assert found.culprits == [repo.ids["c41"]]
    assert found.builds <= 6  # Halving 64 commits takes 8, with the ends.
    assert bisect(*repo.ends("c0"), *likely, *SOUND[:-1], "test ! -e other").culprits == [repo.ids["c50"]]
    with pytest.raises(InputError, match=r"--likely: .*magic"):
        bisect(*repo.ends("c0"), "--likely", ":(typo)gpu", *SOUND)


def test_skipped_commits_are_never_built(bisect, tmp_path, log):
    repo = linear(tmp_path / "repo", 9, {7: {"bug": ""}})
    build = ("--build", f"echo $REGRESS_COMMIT >> {log}")
    found = bisect(*repo.ends("c0"), "--skip", f"{repo.ids['c0']}..{repo.ids['c5']}", *build, *SOUND)
    assert found.culprits == [repo.ids["c7"]]
    assert set(log.read_text().split()) == {repo.ids[name] for name in ("c0", "c6", "c7", "c8")}


def test_an_end_that_does_not_build_ends_the_bisect_with_its_log(bisect, flaky):
    build = ("--build", "echo no such $((40 + 2)); exit 1")
    stuck = bisect(*flaky.ends("c0"), *build, *SOUND)
    assert (stuck.code, stuck.status, stuck.culprits, stuck.builds) == (3, "inconclusive", [], 1)
    assert "no such 42" in bisect(*flaky.ends("c0"), *build, *SOUND, as_json=False)


def test_a_case_that_was_always_flaky_has_no_culprit(bisect, flaky):
    same = bisect(*flaky.ends("c22"), "--confidence", "95%", "--", "sh", "-c", FLAKY.format("rate"))
    assert (same.code, same.status, same.culprits) == (3, "no_change", [])


@pytest.mark.parametrize("ends", [("c0", "c8"), ("c8", "c0")])
def test_a_fix_is_found_whichever_end_is_called_good(bisect, tmp_path, ends):
    repo = linear(tmp_path / "repo", 9, {0: {"bug": ""}, 3: {"bug": None}})
    assert bisect(*repo.ends(*ends), "--find", "fix", *SOUND).culprits == [repo.ids["c3"]]


def test_a_cure_in_place_of_a_break_is_pointed_out(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {0: {"bug": ""}, 3: {"bug": None}})
    assert "add --find fix" in bisect(*repo.ends("c0"), *SOUND, as_json=False)


def test_limits_leave_the_suspects_and_resume_goes_on(bisect, flaky, log):
    cut = bisect(*flaky.ends("c0"), "--max-runs", 30, *logged_build(log), *BUILT)
    assert (cut.code, cut.status, cut.runs) == (3, "inconclusive", 30)
    assert flaky.ids["c21"] in cut.culprits
    done = bisect(*flaky.ends("c0"), "--resume", "latest", *logged_build(log), *BUILT)
    assert (done.run, done.culprits, done.builds) == (cut.run, [flaky.ids["c21"]], len(log.read_text().split()))
    with pytest.raises(InputError, match=r"changed \(revisions\)"):
        bisect(*flaky.ends("c1"), "--resume", "latest", *logged_build(log), *BUILT)


def test_the_budget_ends_a_build(bisect, flaky):
    cut = bisect(*flaky.ends("c0"), "--budget", "0.5s", "--build", "sleep 600", *SOUND)
    assert (cut.code, cut.status, cut.stopped) == (3, "inconclusive", "budget")


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_bisect_stopped_during_a_build_resumes_without_repeating_one(bisect, flaky, log, tmp_path, stop):
    stuck = tmp_path / "stuck"
    hang = f"if test $(cat {log} | wc -l) = 4 -a ! -e {stuck}; then touch .git/index.lock; echo $$ > {stuck}.new; "
    hang += f"mv {stuck}.new {stuck}; exec sleep 600; fi; "
    options = ("--build", hang + logged_build(log)[1], *BUILT)
    before = fingerprint(flaky.folder)
    command = [sys.executable, "-m", "regress", *map(str, flaky.ends("c0")), *SURE, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not stuck.exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.kill(process.pid, stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    done = bisect(*flaky.ends("c0"), "--resume", "latest", *options)
    builds = log.read_text().split()
    assert (done.culprits, done.builds) == ([flaky.ids["c21"]], len(builds))
    assert len(set(builds)) == len(builds)
    assert not is_running(stuck.read_text().strip())
    assert fingerprint(flaky.folder) == before


def test_bad_revisions_and_repositories_are_explained(bisect, flaky, tmp_path):
    flaky.git("clone", "--quiet", "--depth", "3", flaky.folder.as_uri(), tmp_path / "shallow")
    (tmp_path / "plain").mkdir()
    for repo, good, bad, message in (
        (flaky.folder, "v9", "main", r"--good v9: .* has no such revision"),
        (flaky.folder, "--all", "main", "has no such revision"),
        (flaky.folder, "HEAD", "main", "the same commit"),
        (flaky.folder, "main", "main~4", "swap them, or add --find fix"),
        (tmp_path / "shallow", flaky.ids["c0"], "main", "shallow clone, so run `git fetch --unshallow`"),
        (tmp_path / "plain", "main~1", "main", "not a git repository"),
    ):
        with pytest.raises(InputError, match=message):
            bisect("bisect", "git", "--repo", repo, f"--good={good}", "--bad", bad, *SOUND)
    with pytest.raises(InputError, match="'no-such-program' was not found"):
        bisect(*flaky.ends("c0"), "--", "no-such-program")
    with pytest.raises(click.BadParameter, match="is not a size"):
        bisect(*flaky.ends("c0"), "--disk", "9" * 400 + "G", *SOUND)
    for shared in (tmp_path / "install", "build/../../install"):
        with pytest.raises(click.BadParameter, match="inside the checkout"):
            bisect(*flaky.ends("c0"), "--compiler", shared, *SOUND)


def test_a_shallow_clone_that_holds_the_whole_range_serves(bisect, tmp_path):
    repo = linear(tmp_path / "repo", 9, {7: {"bug": ""}})
    repo.git("clone", "--quiet", "--depth", "4", repo.folder.as_uri(), tmp_path / "shallow")
    ends = ("--repo", tmp_path / "shallow", "--good", "HEAD~3", "--bad", "HEAD")
    assert bisect("bisect", "git", *ends, "--build", "git log", *SOUND).culprits == [repo.ids["c7"]]


def test_the_markdown_is_a_bug_report_in_which_subjects_stay_text(bisect, tmp_path):
    repo, subject = Repo(tmp_path / "repo"), "Use a | b `fast` <script>\x1b[31m"
    repo.commit("start")
    repo.commit(subject, {"bug": ""})
    repo.finish()
    bisect(*repo.ends("start"), "--markdown", tmp_path / "bug.md", *SOUND)
    report = (tmp_path / "bug.md").read_text()
    assert repo.ids[subject] in report
    assert "Before: 0/1" in report
    assert "After: 1/1" in report
    assert r"a \| b" in report
    assert "\x1b" not in report


def test_a_suites_builds_count_towards_the_disk_and_a_kept_one_can_be_replayed(bisect, tmp_path, private_cache, capsys):
    repo = linear(tmp_path / "repo", 9, {5: {"bug": ""}})
    build = "head -c 1000000 /dev/zero > $REGRESS_BUILD_DIR/big"
    (tmp_path / "s.toml").write_text(f"[[cases]]\nname = 'a'\nbuild = '{build}'\ncommand = 'test ! -e bug'")
    (tmp_path / "regress.toml").write_text("toolchains.plain.env.A = '1'")
    options = ("--suite", "s.toml", "--toolchain", "plain", "--deterministic", "--disk", "3.5M", "-j", 1)
    report = bisect(*repo.ends("c0"), *options, as_json=False)
    assert len(list(private_cache.rglob("big"))) == 3
    hit = report.partition("regress show ")[2].split()[0]
    assert cli.main(["replay", hit], standalone_mode=False) == 1
    assert "The result is the same" in capsys.readouterr().out
    with pytest.raises(InputError, match=f"checkout of {repo.ids['c0']} .* no longer kept"):
        cli.main(["replay", "1"], standalone_mode=False)
