"""Builds the site from one snapshot of the database, one case at a time."""

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from regress.bisect.summary import Level
from regress.db.database import Database
from regress.errors import InputError
from regress.history.catalog import Catalog
from regress.history.commands import SuggestedCommands
from regress.history.samples import is_excused
from regress.history.series import SeriesKey, all_series
from regress.history.summary import HistorySummary
from regress.model import Record
from regress.reports.dashboard.case import MOST_RELATED, case_context
from regress.reports.dashboard.folder import SiteFolder, case_page, run_page
from regress.reports.dashboard.overview import Matrix
from regress.reports.dashboard.pages import templates
from regress.reports.decisions import Headline, headline_of
from regress.reports.document import Report, Text
from regress.reports.text import counted
from regress.resources import shipped

MOST_DECISIONS = 200  # Only the latest runs get pages, as one gate's page may list thousands of cases.
_TOP_PAGES = ("flakes.html", "decisions.html", "index.html")  # The index comes last, as it links to the rest.


class Site(Record):
    index: str
    pages: int
    cases: int
    removed: int


def build_site(db: Path, out: Path) -> Site:
    assets = {f"assets/{path.name}": path for path in (shipped("dashboards") / "assets").iterdir()}
    with Database(db) as database, database.reading() as connection:
        catalog = Catalog(connection)
        if not catalog.runs and any(out.glob("cases/*.html")):
            raise InputError(
                f"{db} holds no runs, so the site in {out} would be emptied; it was left as it is. "
                "Name the site's database with --db, or another folder with --out"
            )
        folder = SiteFolder(out, [*_TOP_PAGES, *assets])
        for name, path in assets.items():
            folder.write(name, "\n" + path.read_text(encoding="utf-8"))
        builder = _Builder(catalog, folder, db)
        builder.write_cases()
        builder.write_top_pages(builder.write_decisions())
    pages = len(folder.written) - len(assets)
    return Site(str(out.absolute() / "index.html"), pages, builder.matrix.verdicts.total(), folder.remove_stale())


def site_report(site: Site) -> Report:
    said = f"Wrote {counted(site.pages, 'page')} for {counted(site.cases, 'case')}. Open:"
    data = {"index": site.index, "pages": site.pages, "cases": site.cases, "removed": site.removed}
    return Report(data, [Text(said, "quiet"), Text(site.index)])


class _Builder:
    def __init__(self, catalog: Catalog, folder: SiteFolder, db: Path) -> None:
        self.matrix = Matrix()
        self._catalog = catalog
        self._folder = folder
        self._commands = SuggestedCommands(db)
        self._summary = HistorySummary()
        self._pages: dict[tuple[str, str, str | None], str] = {}  # By case, test and, where known, runner.
        self._templates = templates()
        self._templates.globals |= {"built": time.time(), "version": version("gpu-regress"), "database": db.name}

    def write_cases(self) -> None:
        for of_one_case in all_series(self._catalog):
            self._summary.add(of_one_case)
            by_test: dict[str, list[SeriesKey]] = {}
            for series in of_one_case:
                by_test.setdefault(series.key.test, []).append(series.key)
            for series in of_one_case:
                key, page = series.key, case_page(series.key)
                related = [other for other in by_test[key.test] if other != key][:MOST_RELATED]
                context = case_context(series, self._catalog, self._commands)
                self._write(page, "case.html", related=related, **context)
                self._pages[key.case, key.test, key.runner] = self._pages[key.case, key.test, None] = page
                if series.cells:
                    hits = [sample for sample in (series.flaky_cell or series.newest).current if sample.hits]
                    self.matrix.add(series, page, bool(hits) and all(is_excused(self._catalog, each) for each in hits))
                else:
                    self.matrix.add_for_search(series, page)

    def write_decisions(self) -> list[Headline]:
        decisions = []
        sides = self._catalog.labels_of_sides()
        for run, report in self._catalog.reports(MOST_DECISIONS):
            decisions.append(headline_of(run, report))
            if report is not None:
                template = "bisect.html" if run.kind == "bisect" else "gate.html"
                context = {"decision": decisions[-1], "report": report, "pages": self._pages, "sides": sides[run.id]}
                levels = msgspec.convert(report["levels"], list[Level]) if isinstance(report, dict) else []
                self._write(run_page(run.id), template, levels=levels, **context)
        return decisions

    def write_top_pages(self, decisions: list[Headline]) -> None:
        runs = self._catalog.runs.values()
        latest = max((run.started for run in runs), default=None)
        context = {"matrix": self.matrix, "summary": self._summary, "decisions": decisions}
        for name in _TOP_PAGES:
            template = "empty.html" if name == "index.html" and not runs else name
            self._write(name, template, run_count=len(runs), latest_run=latest, **context)

    def _write(self, name: str, template: str, **context: Any) -> None:
        root = "../" * name.count("/")
        self._folder.write(name, "\n" + self._templates.get_template(template).render(root=root, **context))
