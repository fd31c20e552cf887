"""The toolchains of a database, one for each digest, in version or commit order."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from regress.bisect.git.repository import git_or_none
from regress.errors import MachineError
from regress.model import NO_TOOLCHAIN, Record, Toolchain
from regress.toolchains.install import version_key

DIGEST_IN_LABEL = 6  # Tells apart the builds that one name, such as "nightly", has stood for.


class ToolchainColumn(Record):
    rank: int
    label: str
    names: tuple[str, ...]
    toolchain: Toolchain
    spec: str | None  # How to name it on a command line. None if that name now means a later build.
    family: str  # The same for names that differ only in their numbers, such as one project's nightlies.
    is_none: bool


def columns_of(uses: Sequence[Toolchain], mainline: Collection[str]) -> dict[str, ToolchainColumn]:
    """The columns by digest. `uses` has each toolchain record once, in the order of first use.

    A bisect's steps reuse the name of the toolchain that they start from, so a name refers only to a `mainline` digest.
    """
    records: defaultdict[str, list[Toolchain]] = defaultdict(list)
    for toolchain in uses:
        records[toolchain.digest].append(toolchain)
    uses = [toolchain for toolchain in uses if toolchain.digest in mainline]
    ordered = _in_order([each[0] for each in records.values()])
    names = Counter(toolchain.name for toolchain in ordered if toolchain.digest in mainline)
    return {
        toolchain.digest: ToolchainColumn(
            rank,
            name_with_digest(toolchain.name, toolchain.digest) if names[toolchain.name] > 1 else toolchain.name,
            tuple(dict.fromkeys(each.name for each in records[toolchain.digest])),
            toolchain,
            _spec(records[toolchain.digest], uses) if toolchain.digest in mainline else None,
            _family(toolchain),
            toolchain.digest == NO_TOOLCHAIN.digest,
        )
        for rank, toolchain in enumerate(ordered)
    }


def name_with_digest(name: str, digest: str) -> str:
    return f"{name} ({digest[:DIGEST_IN_LABEL]})"


def _spec(records: list[Toolchain], uses: Sequence[Toolchain]) -> str | None:
    holders = {toolchain.name: toolchain.digest for toolchain in uses}
    if names := [each.name for each in records if holders[each.name] == each.digest]:
        return names[0]
    last = records[-1]
    in_its_place = next(each for each in reversed(uses) if each.compiler == last.compiler)
    plain = not (last.flags or last.env or last.launcher or last.runner_settings)
    return last.compiler if plain and in_its_place.digest == last.digest else None


def _in_order(toolchains: list[Toolchain]) -> list[Toolchain]:
    """Sorts by version. Ties go by commit, then by the numbers in otherwise equal names, then by first use."""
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
    """The digits in an imported label may belong to a commit id, so they count only if they look like a version."""
    return version_key(toolchain.version) if toolchain.compiler or "." in toolchain.version else ()


def _family(toolchain: Toolchain) -> str:
    return re.sub(r"[0-9a-f]{7,}|\d+", "0", toolchain.name)  # The first alternative is a commit id.


def _depths(toolchains: list[Toolchain]) -> dict[str, int]:
    """Each commit's position in a clone that has them all. A compiler names that clone, or was built in it."""
    commits = {each.commit for each in toolchains if each.commit and re.fullmatch("[0-9a-f]{40}", each.commit)}
    if len(commits) < 2:
        return {}
    places = dict.fromkeys(place for each in toolchains for place in (each.repository, each.root) if place)
    for place in filter(os.path.isdir, places):
        with suppress(MachineError):  # git is not installed.
            if listing := git_or_none(Path(place), "rev-list", "--topo-order", "--reverse", *commits, "--"):
                return {commit: depth for depth, commit in enumerate(listing.split(), 1) if commit in commits}
    return {}
