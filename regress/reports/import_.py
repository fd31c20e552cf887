"""The report of `import`."""

from msgspec.structs import replace

from regress.importing.storing import ImportSummary
from regress.reports.document import Block, Report, Text
from regress.reports.rates import run_report
from regress.reports.text import counted

_FILES_NAMED = 5


def import_report(summary: ImportSummary) -> Report:
    report = run_report(summary.rates) if summary.rates else Report({"results": []}, [])
    blocks: list[Block] = [
        Text(f"Merged {each.path}: {counted(each.runs, 'new run')}, {counted(each.attempts, 'new attempt')}.")
        for each in summary.merged
    ]
    if summary.new_files:
        blocks.append(Text(f"Imported {counted(len(summary.new_files), 'file')}."))
    if known := summary.known_files:
        names = ", ".join(known[:_FILES_NAMED]) + (", ..." if len(known) > _FILES_NAMED else "")
        blocks.append(Text(f"Counted once, as the same content is stored already: {names}", "warning"))
    data = {"imported": summary.new_files, "already_imported": known, "merged": summary.merged}
    return replace(report, data=report.data | data | summary.origin.as_json(), blocks=[*blocks, *report.blocks])
