"""The reports of `toolchain` and `doctor`."""

import textwrap
from collections.abc import Sequence
from typing import Any

from regress.doctor import Diagnosis
from regress.errors import ExitCode
from regress.reports.document import Block, Bullets, Heading, Report, Table, Text, Tone
from regress.toolchains.listing import ToolchainInfo
from regress.toolchains.resolve import HOW_TO_GET_ONE

_TONES: dict[str, Tone] = {"ok": "good", "missing": "warning", "broken": "bad"}
_JSON_FIELDS = ("version", "digest", "compiler", "root", "linker", "objdump", "borrowed", "commit", "manifest_commit")
_BULLET_WIDTH, _DETAILS_WIDTH = 76, 61  # What is left of 80 columns after a bullet, and after two table columns.


def toolchains_report(listings: Sequence[ToolchainInfo]) -> Report:
    data = {"toolchains": [_toolchain_data(listing) for listing in listings]}
    if not listings:
        return Report(data, [Text("\n".join(_wrap(f"No compiler was found; {HOW_TO_GET_ONE}.")), "warning")])
    rows: list[tuple[str | Text, ...]] = [
        (each.name, each.toolchain.version if each.toolchain else "", each.origin, " ".join(each.targets) or "none")
        for each in listings
    ]
    table = Table(("Toolchain", "Version", "From", "Targets"), rows)
    return Report(data, [table, Bullets([_toolchain_details(listing) for listing in listings])])


def _toolchain_data(listing: ToolchainInfo) -> dict[str, Any]:
    details = {field: getattr(listing.toolchain, field, None) for field in _JSON_FIELDS}
    return {
        "name": listing.name,
        **details,
        "origin": listing.origin,
        "targets": listing.targets,
        "problem": listing.problem,
    }


def _toolchain_details(listing: ToolchainInfo) -> str:
    if (toolchain := listing.toolchain) is None:
        return "\n".join(_wrap(f"{listing.name}: {listing.problem}"))
    borrowed = f"; borrows {', '.join(toolchain.borrowed)}" if toolchain.borrowed else ""
    lines = _wrap(f"{listing.name}: digest {toolchain.digest[:12]}{borrowed}")
    return "\n".join([*lines, toolchain.compiler or "no compiler"])


def _wrap(text: str, width: int = _BULLET_WIDTH) -> list[str]:
    """Never splits a word, so that a path can be copied."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def doctor_report(diagnoses: Sequence[Diagnosis], listings: Sequence[ToolchainInfo]) -> Report:
    rows: list[tuple[str | Text, ...]] = []
    for each in diagnoses:
        first, *rest = _wrap(each.detail, _DETAILS_WIDTH)
        rows += [(each.subject, Text(each.status, _TONES[each.status]), first), *(("", "", line) for line in rest)]
    toolchains = toolchains_report(listings)
    blocks: list[Block] = [Table(("Check", "Status", "Details"), rows), *(toolchains.blocks if listings else [])]
    if fixes := ["\n".join(_wrap(f"{each.subject}: {each.fix}")) for each in diagnoses if each.fix]:
        blocks += [Heading("To get what is missing"), Bullets(fixes)]
    code = ExitCode.BROKEN if any(each.status == "broken" for each in diagnoses) else ExitCode.OK
    checks = [
        {"subject": each.subject, "status": each.status, "detail": each.detail, "cure": each.fix} for each in diagnoses
    ]
    return Report({"checks": checks, **toolchains.data}, blocks, code)
