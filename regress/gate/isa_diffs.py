"""The difference in machine code behind each case that changed."""

from functools import lru_cache

from msgspec.structs import replace

from regress.cache import read_blob
from regress.errors import MachineError
from regress.gate.identity import has_identical_code
from regress.gate.summary import BASELINE, CANDIDATE, Row
from regress.model import Command, Job

MAX_DIFF_LINES = 2000  # Each diff is stored with the run, and nobody reads further.


def with_isa_diff(row: Row, baseline: Job, candidate: Job) -> Row:
    body = candidate.request.case.body
    if has_identical_code(baseline, candidate):
        note = "both sides have identical code, so only how it is run differs"
        if baseline.request.blobs.get("program") != candidate.request.blobs.get("program"):
            note = "both sides have identical device code, so only the host code differs"
        return replace(row.with_note(note), identical_code=True) if row.candidate.attempts else row
    changed = row.change in ("regressed", "improved") or any(each.ratio != 1 for each in row.metrics)
    if not (changed or row.suspect):
        return row
    if not all("artifact" in job.request.blobs and job.request.toolchain.objdump for job in (baseline, candidate)):
        return row
    entry = None if isinstance(body, Command) else body.entry
    try:
        return replace(row, isa_diff=_diff(_listing(baseline), _listing(candidate), entry))
    except MachineError as error:  # The decision does not depend on the diff.
        return row.with_note(f"there is no ISA diff: {error}")


def _listing(job: Job) -> str:
    request = job.request
    if "listing" in request.blobs:
        return read_blob(request.blobs["listing"]).decode()
    return _disassembled(request.blobs["artifact"], request.case.arch, request.toolchain.objdump)


@lru_cache(maxsize=16)
def _disassembled(artifact: str, arch: str, objdump: str) -> str:
    from regress.isa.disassembly import disassemble

    return disassemble(read_blob(artifact), arch.partition(":")[0], objdump)


@lru_cache(maxsize=16)
def _diff(before: str, after: str, entry: str | None) -> str:
    from regress.isa.diff import listing_diff

    lines = listing_diff(before, after, entry, (BASELINE, CANDIDATE)).splitlines()
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"... and {len(lines) - MAX_DIFF_LINES:,} more lines"]
    return "\n".join(lines)
