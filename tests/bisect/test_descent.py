"""Going on from a culprit into a merged branch, a submodule or a pinned repository."""

import pytest

from regress.bisect.git.repository import Repository
from regress.bisect.git.revisions import CommitLine, InnerLines, Revision
from regress.errors import InputError
from tests.bisect.repositories import FLAKY, Link, Repo, fingerprint, linear, modules

pytestmark = pytest.mark.usefixtures("private_cache")


def check(script):
    return "--deterministic", "--", "sh", "-c", script


def superproject(folder, inner, pins, also=None):
    """Commits s0, s1..., each with that pin of `llvm`, and a last one that changes nothing."""
    repo = Repo(folder)
    for number, pin in enumerate(pins):
        files = {".gitmodules": modules(llvm=inner.folder), "llvm": Link(inner.ids[pin])}
        repo.commit(f"s{number}", files | (also or {}).get(number, {}))
    repo.commit("last")
    repo.finish()
    return repo


def test_a_superproject_like_therock(bisect, tmp_path):
    """A flaky bug comes in an upstream merge, inside a submodule bump, beside stretches that do not build."""
    llvm = Repo(tmp_path / "llvm")
    start = llvm.line(6, {0: {"rate": 0}}, name="amd")
    changes = {2: {"broken": ""}, 6: {"broken": None}, 9: {"rate": 70}}
    upstream = llvm.line(14, changes, name="up", branch="upstream", parent=start[1])
    llvm.commit("merge upstream", {"rate": 70}, merge=upstream[-1])
    llvm.line(3, {}, name="pick")
    llvm.finish()
    rock = Repo(tmp_path / "TheRock")
    first = {".gitmodules": modules(llvm="../llvm"), "llvm": Link(llvm.ids["amd2"])}
    bump = {"llvm": Link(llvm.ids["pick2"])}
    rock.line(24, {0: first, 5: {"broken": ""}, 14: {"broken": None}, 18: bump})
    rock.finish()
    rock.git("submodule", "update", "--init", "--quiet")
    llvm.folder.rename(tmp_path / "out of reach")
    before, log = fingerprint(rock.folder), tmp_path / "builds.log"
    build = f"echo $(git rev-parse HEAD) $(git -C llvm rev-parse HEAD) >> {log}; test ! -e broken -a ! -e llvm/broken"
    found = bisect(*rock.ends("c0"), "--build", build, "--", "sh", "-c", FLAKY.format("llvm/rate"))
    assert (found.code, found.status, found.culprits) == (0, "found", [llvm.ids["up9"]])
    assert [level["suspects"][0]["subject"] for level in found.levels] == ["c18", "merge upstream", "up9"]
    builds = log.read_text().splitlines()
    assert found.builds == len(builds) == len(set(builds))
    assert {line.split()[0] for line in builds if line.split()[1] == llvm.ids["up9"]} == {rock.ids["c18"]}
    assert fingerprint(rock.folder) == before


def test_a_merge_of_two_sound_branches_is_itself_the_culprit(bisect, tmp_path):
    repo = Repo(tmp_path / "repo")
    main = repo.line(3, {2: {"left": ""}})
    side = repo.line(3, {1: {"right": ""}}, name="side", branch="side", parent=main[0])
    repo.commit("merge", {"right": ""}, merge=side[-1])
    repo.finish()
    found = bisect(*repo.ends("c0"), *check("test ! -e left -o ! -e right"))
    assert (found.status, found.culprits) == ("found", [repo.ids["merge"]])
    assert [level["status"] for level in found.levels] == ["found", "no_change"]


def test_a_good_end_on_a_merged_branch_and_no_descent(bisect, tmp_path):
    repo = Repo(tmp_path / "repo")
    main = repo.line(4, {2: {"bug": ""}})
    side = repo.line(3, {}, name="side", branch="side", parent=main[0])
    repo.commit("merge", {}, merge=side[-1])
    repo.finish()
    assert bisect(*repo.ends("side1"), *check("test ! -e bug")).culprits == [repo.ids["c2"]]
    assert bisect(*repo.ends("side1"), "--no-descend", *check("test ! -e bug")).culprits == [repo.ids["merge"]]


@pytest.mark.parametrize(
    ("pins", "script", "culprit", "lost"),
    [
        (("picks3", "c7"), "test ! -e llvm/bug", "c5", False),
        (("picks3", "c7"), "test -e llvm/fix", "picks2", True),
        (("picks3", "picks0"), "test -e llvm/fix", "picks2", True),
    ],
    ids=["diverged, a new bug", "diverged, a lost cherry-pick", "backwards"],
)
def test_pins_that_are_not_ancestors_go_by_their_merge_base(bisect, tmp_path, pins, script, culprit, lost):
    llvm = Repo(tmp_path / "llvm")
    main = llvm.line(8, {5: {"bug": ""}})
    llvm.line(4, {2: {"fix": ""}}, name="picks", branch="weekly", parent=main[1])
    llvm.finish()
    found = bisect(*superproject(tmp_path / "top", llvm, pins).ends("s0"), *check(script))
    assert (found.culprits, found.levels[-1].get("reverted", False)) == ([llvm.ids[culprit]], lost)


def test_a_bump_is_cleared_when_the_fault_is_in_the_rest_of_its_commit(bisect, tmp_path):
    top = superproject(tmp_path / "top", linear(tmp_path / "llvm", 5, {}), ("c0", "c4"), {1: {"bug": ""}})
    found = bisect(*top.ends("s0"), *check("test ! -e bug"))
    assert (found.status, found.culprits) == ("found", [top.ids["s1"]])


def test_the_parent_is_held_where_the_bump_cannot_build_the_old_pin(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 7, {2: {"bug": ""}, 5: {"new-api": ""}})
    top = superproject(tmp_path / "top", llvm, ("c0", "c6"), {1: {"uses-new-api": ""}})
    build = ("--build", "test ! -e uses-new-api -o -e llvm/new-api")
    assert bisect(*top.ends("s0"), *build, *check("test ! -e llvm/bug")).culprits == [llvm.ids["c2"]]


def test_a_likely_path_leads_into_a_submodule(tmp_path):
    llvm = linear(tmp_path / "llvm", 7, {2: {"gpu/a": ""}, 5: {"gpu/b": ""}})
    top = superproject(tmp_path / "top", llvm, ("c0", "c0", "c6"))
    repository, good = Repository(top.folder), top.ids["s0"]
    outer = CommitLine("top", repository, *repository.route(good, top.ids["last"]), Revision(good), {})
    ((inner,),) = InnerLines(outer, 2, {}).choices()
    assert (outer.points_that_touch(["llvm/gpu"]), inner.points_that_touch(["llvm/gpu"])) == ({2}, {2, 5})


def test_a_submodule_inside_a_submodule(bisect, tmp_path):
    inner = linear(tmp_path / "inner", 5, {3: {"bug": ""}})
    top = superproject(tmp_path / "top", superproject(tmp_path / "middle", inner, ("c0", "c4")), ("s0", "last"))
    assert bisect(*top.ends("s0"), *check("test ! -e llvm/llvm/bug")).culprits == [inner.ids["c3"]]


def test_a_pin_in_a_file(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 9, {6: {"bug": ""}})
    pinned = {n: {"cmake/llvm.json": f'{{"llvm_hash": "{llvm.ids[pin]}"}}\r\n'} for n, pin in ((0, "c1"), (2, "c8"))}
    triton = linear(tmp_path / "triton", 4, pinned)
    fetch = ("--build", f"git -C {llvm.folder} archive $(cut -d'\"' -f4 cmake/llvm.json) | tar x")
    outer = bisect(*triton.ends("c0"), *fetch, *check("test ! -e bug"))
    assert outer.culprits == [triton.ids["c2"]]
    assert "--pin cmake/llvm.json=" in outer.notes[0]
    inner = bisect(*triton.ends("c0"), "--pin", f"cmake/llvm.json={llvm.folder}", *fetch, *check("test ! -e bug"))
    assert inner.culprits == [llvm.ids["c6"]]


def test_a_submodule_that_is_not_here_is_named(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 3, {})
    top = superproject(tmp_path / "top", llvm, ("c0", "c2"))
    llvm.folder.rename(tmp_path / "out of reach")
    found = bisect(*top.ends("s0"), *check(f"git ls-files --stage llvm | grep {llvm.ids['c0']}"))
    assert found.culprits == [top.ids["s1"]]
    assert "git submodule update --init" in found.notes[0]


def test_a_branch_that_forks_where_nothing_builds(bisect, tmp_path):
    repo = Repo(tmp_path / "repo")
    main = repo.line(4, {1: {"broken": ""}, 2: {"broken": None}})
    side = repo.line(8, {1: {"broken": None}, 5: {"bug": ""}}, name="side", branch="side", parent=main[1])
    repo.commit("merge", {"bug": ""}, merge=side[-1])
    repo.finish()
    found = bisect(*repo.ends("c0"), "--build", "test ! -e broken", *check("test ! -e bug"))
    assert found.culprits == [repo.ids["side5"]]


def test_a_submodule_that_the_user_no_longer_has_checked_out(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 4, {2: {"bug": ""}})
    top = superproject(tmp_path / "top", llvm, ("c0", "c3"))
    top.git("submodule", "update", "--init", "--quiet")
    top.git("rm", "--quiet", "llvm")
    llvm.folder.rename(tmp_path / "out of reach")
    assert bisect(*top.ends("s0"), *check("test ! -e llvm/bug")).culprits == [llvm.ids["c2"]]


def test_a_build_that_fills_in_submodules_itself_gets_the_moved_pin(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 4, {2: {"bug": ""}})
    top = superproject(tmp_path / "top", llvm, ("c0", "c3"))
    build = (
        "--no-submodules",
        "--build",
        "test ! -e llvm/c && git -c protocol.file.allow=always submodule update --init",
    )
    assert bisect(*top.ends("s0"), *build, *check("test ! -e llvm/bug")).culprits == [llvm.ids["c2"]]


def test_a_limit_met_inside_a_bump_is_no_final_answer(bisect, tmp_path):
    top = superproject(tmp_path / "top", linear(tmp_path / "llvm", 9, {6: {"bug": ""}}), ("c0", "c8"))
    cut = bisect(*top.ends("s0", "s1"), "--max-runs", 2, *check("test ! -e llvm/bug"))
    assert (cut.code, cut.status, cut.culprits) == (3, "inconclusive", [top.ids["s1"]])


def test_a_submodule_is_not_left_empty_where_its_copy_lacks_a_pin(bisect, tmp_path):
    llvm = linear(tmp_path / "llvm", 2, {0: {"sound": ""}, 1: {"sound": None}})
    llvm.ids["gone"] = "1" * 40
    top = superproject(tmp_path / "top", llvm, ("c0", "gone", "c0", "c1"))
    report = bisect(*top.ends("s0", "s3"), *check("test -e llvm/sound"), as_json=False)
    assert f"{llvm.ids['c1']} c1 - Inside: submodule llvm" in report


@pytest.fixture
def merged(tmp_path):
    repo = Repo(tmp_path / "repo")
    main = repo.line(9, {})
    side = repo.line(4, {2: {"bug": ""}}, name="side", branch="side", parent=main[0])
    repo.commit("merge", {"bug": ""}, merge=side[-1])
    repo.finish()
    return repo


def test_a_branch_whose_fork_was_dropped_to_save_disk(bisect, merged, tmp_path):
    build = ("--disk", "1K", "--build", f"echo $REGRESS_COMMIT >> {tmp_path}/log")
    found = bisect(*merged.ends("c0"), *build, *check("test ! -e bug"))
    builds = (tmp_path / "log").read_text().split()
    assert (found.culprits, found.builds, found.builds) == ([merged.ids["side2"]], len(builds), len(set(builds)))


def test_a_merge_that_a_shallow_clone_cannot_enter_says_so(bisect, merged, tmp_path):
    merged.git("clone", "--quiet", "--depth", "2", merged.folder.as_uri(), tmp_path / "shallow")
    found = bisect("bisect", "git", "--repo", "shallow", "--good", "HEAD~", "--bad", "HEAD", *check("test ! -e bug"))
    assert found.culprits == [merged.ids["merge"]]
    assert "git fetch --unshallow" in found.notes[0]


def test_a_mistyped_pin_file_is_refused_before_any_build(bisect, merged):
    with pytest.raises(InputError, match=r"--pin llvm\.txt: neither end has that file"):
        bisect(*merged.ends("c0"), "--pin", f"llvm.txt={merged.folder}", *check("true"))
