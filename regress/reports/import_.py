"""The report of `import`."""

from msgspec.structs import replace

from regress.errors import gravest
from regress.importing.storing import ImportSummary
from regress.rates.summary import News
from regress.reports.document import Block, Report, Text
from regress.reports.nightly import alert_blocks, alert_check, entries_to_paste
from regress.reports.rates import run_report
from regress.reports.text import counted

_FILES_NAMED = 5


def import_report(summary: ImportSummary, news: News | None = None) -> Report:
    """`news` is that of the merged runs, under --only-new."""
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
    is_nightly = summary.rates is not None and summary.rates.only_new
    blocks = [*report.blocks, *blocks] if is_nightly else [*blocks, *report.blocks]
    report = replace(report, data=report.data | data | summary.origin.as_json(), blocks=blocks)
    return report if news is None else _with_news(report, news, summary.origin.ci_url)


def _with_news(report: Report, news: News, ci_url: str | None) -> Report:
    alerts, stopped = news.alerts, news.stopped
    new = [each for each in alerts if each.kind == "new_failure" and each.now[0] < each.now[1]]
    flakes = [(each.case, each.test, "{}/{}".format(*each.now)) for each in new]
    lists = {"new": alerts + report.data.get("new", []), "stopped": [*stopped, *report.data.get("stopped", [])]}
    return Report(
        lists | report.data | lists,  # They come first in the JSON, and replace the report's own.
        [*alert_blocks(alerts, stopped, ci_url), *entries_to_paste(flakes), *report.blocks],
        gravest([report.exit_code, *(alert.exit_code for alert in alerts)]),
        [*map(alert_check, alerts), *report.checks],
    )
