"""A bisect over a range of nightlies, from a server of our own on loopback."""

import shlex

from tests.toolchains.test_therock import site  # noqa: F401 (a fixture)

SUITE = "[[cases]]\nname = 'a'\ncommand = 'test ${REGRESS_TOOLCHAIN#therock@} -lt 20261007'\ndeterministic = true"


def test_a_range_is_resumed_as_it_was_listed_and_ends_with_the_next_command(bisect, site, tmp_path):  # noqa: F811
    for day in range(20261001, 20261010):
        site.add(day)
    (tmp_path / "s.toml").write_text(SUITE)
    arguments = ("bisect", "toolchains", "--suite", "s.toml", "-j", 1, "therock@20261001..20261031")
    assert bisect(*arguments, "--max-runs", 2).status == "inconclusive"
    site.add(20261010)
    found = bisect(*arguments, "--resume", "latest")
    assert (found.culprits, found.levels[0]["size"], len(site.downloads)) == (["therock@20261007"], 9, 5)
    assert shlex.split(found.next_command)[3:9] == [
        "--repo",
        "TheRock",
        "--good",
        f"{20261006:040}",
        "--bad",
        f"{20261007:040}",
    ]
