"""The reports of `toolchain` and `doctor`."""

from collections.abc import Sequence
from typing import Any

from regress.doctor import Diagnosis
from regress.errors import ExitCode
from regress.reports.document import Block, Bullets, Heading, Report, Table, Text, Tone
from regress.toolchains.managing import Listing
from regress.toolchains.resolve import HOW_TO_GET_ONE

_TONES: dict[str, Tone] = {"ok": "good", "missing": "warning", "broken": "bad"}


def toolchains_report(listings: Sequence[Listing]) -> Report:
    data = {"toolchains": [_listing_data(listing) for listing in listings]}
    if not listings:
        return Report(data, [Text(f"No compiler was found; {HOW_TO_GET_ONE}.", "warning")])
    columns = ("Toolchain", "Version", "Digest", "From", "Targets", "Compiler")
    return Report(data, [Table(columns, [_listing_row(listing) for listing in listings])])


def _listing_data(listing: Listing) -> dict[str, Any]:
    fields = (
        "version",
        "digest",
        "compiler",
        "root",
        "linker",
        "objdump",
        "borrowed",
        "commit",
        "manifest_commit",
    )
    details = {field: getattr(listing.toolchain, field, None) for field in fields}
    return {
        "name": listing.name,
        **details,
        "origin": listing.origin,
        "targets": listing.targets,
        "problem": listing.problem,
    }


def _listing_row(listing: Listing) -> tuple[str | Text, ...]:
    toolchain = listing.toolchain
    if toolchain is None:
        return listing.name, "", "", listing.origin, "", Text(listing.problem, "warning")
    borrowed = f" (borrows {', '.join(toolchain.borrowed)})" if toolchain.borrowed else ""
    targets = " ".join(listing.targets) or "none"
    compiler = f"{toolchain.compiler or 'none'}{borrowed}"
    return listing.name, toolchain.version, toolchain.digest[:12], listing.origin, targets, compiler


def doctor_report(diagnoses: Sequence[Diagnosis], listings: Sequence[Listing]) -> Report:
    rows: list[tuple[str | Text, ...]] = [
        (each.subject, Text(each.status, _TONES[each.status]), each.detail) for each in diagnoses
    ]
    toolchains = toolchains_report(listings)
    blocks: list[Block] = [Table(("What", "Status", "Found"), rows), *(toolchains.blocks if listings else [])]
    if cures := [f"{each.subject}: {each.cure}" for each in diagnoses if each.cure]:
        blocks += [Heading("To get what is missing"), Bullets(cures)]
    code = ExitCode.BROKEN if any(each.status == "broken" for each in diagnoses) else ExitCode.OK
    checks = [{name: getattr(each, name) for name in each.__struct_fields__} for each in diagnoses]
    return Report({"checks": checks, **toolchains.data}, blocks, code)
