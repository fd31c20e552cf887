"""The toolchains of a database, one for each digest, in version or commit order."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from regress.bisect.git import git_or_none
from regress.errors import MachineError
from regress.model import NO_TOOLCHAIN, Record, Toolchain
from regress.toolchains.install import version_key

DIGEST_IN_LABEL = 6  # Tells apart the builds that one name, such as "nightly", has stood for.


class Column(Record):
    rank: int
    label: str
    names: tuple[str, ...]
    toolchain: Toolchain
    spelling: str | None  # What leads back to it on a command line. None: a later build took its place.
    family: str  # The same for names that differ only in their numbers, such as one project's nightlies.
    is_none: bool


def columns_of(uses: Sequence[Toolchain], mainline: Collection[str]) -> dict[str, Column]:
    """By digest. `uses` has each record once, in the order of first use.

    A bisect's steps borrow the name of the toolchain that they start from, so only `mainline` digests hold a name.
    """
    records: defaultdict[str, list[Toolchain]] = defaultdict(list)
    for toolchain in uses:
        records[toolchain.digest].append(toolchain)
    uses = [toolchain for toolchain in uses if toolchain.digest in mainline]
    ordered = _in_order([each[0] for each in records.values()])
    names = Counter(toolchain.name for toolchain in ordered if toolchain.digest in mainline)
    return {
        toolchain.digest: Column(
            rank,
            toolchain.name + f" ({toolchain.digest[:DIGEST_IN_LABEL]})" * (names[toolchain.name] > 1),
            tuple(dict.fromkeys(each.name for each in records[toolchain.digest])),
            toolchain,
            _spelling(records[toolchain.digest], uses) if toolchain.digest in mainline else None,
            _family(toolchain),
            toolchain.digest == NO_TOOLCHAIN.digest,
        )
        for rank, toolchain in enumerate(ordered)
    }


def _spelling(records: list[Toolchain], uses: Sequence[Toolchain]) -> str | None:
    holders = {toolchain.name: toolchain.digest for toolchain in uses}
    if names := [each.name for each in records if holders[each.name] == each.digest]:
        return names[0]
    last = records[-1]
    in_its_place = next(each for each in reversed(uses) if each.compiler == last.compiler)
    plain = not (last.flags or last.env or last.launcher or last.runner_settings)
    return last.compiler if plain and in_its_place.digest == last.digest else None


def _in_order(toolchains: list[Toolchain]) -> list[Toolchain]:
    """Within a version: by commit, by the numbers in names that are otherwise alike, or by first use."""
    families: dict[str, int] = {}
    versions: defaultdict[tuple[int, ...], list[Toolchain]] = defaultdict(list)
    for toolchain in toolchains:
        families.setdefault(_family(toolchain), len(families))
        versions[_version(toolchain)].append(toolchain)
    depths = {commit: depth for group in versions.values() for commit, depth in _depths(group).items()}
    return sorted(
        toolchains,
        key=lambda each: (
            each.digest == NO_TOOLCHAIN.digest,
            _version(each),
            depths.get(each.commit or "", 0),
            families[_family(each)],
            version_key(each.name),
        ),
    )


def _version(toolchain: Toolchain) -> tuple[int, ...]:
    """A mere label's digits may be those of a commit id, which say nothing of its place."""
    return version_key(toolchain.version) if toolchain.compiler or "." in toolchain.version else ()


def _family(toolchain: Toolchain) -> str:
    return re.sub(r"\d+", "0", toolchain.name)


def _depths(toolchains: list[Toolchain]) -> dict[str, int]:
    """The commits' places in a clone that has them all: one that a compiler names, or was built inside."""
    commits = {each.commit for each in toolchains if each.commit and re.fullmatch("[0-9a-f]{40}", each.commit)}
    if len(commits) < 2:
        return {}
    places = dict.fromkeys(place for each in toolchains for place in (each.repository, each.root) if place)
    for place in filter(os.path.isdir, places):
        with suppress(MachineError):  # No git.
            if listing := git_or_none(Path(place), "rev-list", "--topo-order", "--reverse", *commits, "--"):
                return {commit: depth for depth, commit in enumerate(listing.split(), 1) if commit in commits}
    return {}
