"""The report of `prune`."""

import time

from rich.filesize import decimal

from regress.history.pruning import Pruned
from regress.reports.document import Block, Heading, Report, Table, Text

_NAMES = {
    "logs": "Logs of attempts",
    "artifacts": "Artifacts, listings and inputs",
    "builds": "Suites' build folders",
    "checkouts": "Bisects' checkouts",
}


def prune_report(pruned: Pruned) -> Report:
    total = sum(each.bytes for each in pruned.dropped.values())
    before, after = pruned.database_bytes
    data = {"dry_run": pruned.dry_run, "cutoff": pruned.cutoff, "dropped": pruned.dropped, "bytes": total}
    data["database_bytes"] = {"before": before, "after": after}
    cutoff = time.strftime("%Y-%m-%d %H:%M", time.localtime(pruned.cutoff))
    if not any(each.count for each in pruned.dropped.values()):
        return Report(data, [Text(f"Nothing to drop from before {cutoff}, in {pruned.database} or {pruned.cache}.")])
    blocks: list[Block] = [
        Heading(f"{'Would drop' if pruned.dry_run else 'Dropped'} {decimal(total)} last used before {cutoff}"),
        Table(
            ("What", "Count", "Size"),
            [(_NAMES[name], f"{each.count:,}", decimal(each.bytes)) for name, each in pruned.dropped.items()],
        ),
    ]
    if pruned.dry_run:
        blocks.append(Text("This was a dry run: nothing was changed.", "warning"))
    elif after < before:
        blocks.append(Text(f"{pruned.database} went from {decimal(before)} to {decimal(after)}."))
    blocks.append(Text(f"Counts, signatures and metrics stay, as do the toolchains in {pruned.cache}.", "quiet"))
    return Report(data, blocks)
