"""Drives one bisect: compares the ends, runs the searches, and makes the summary."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from regress.bisect.history import History, Limit, StoppedError
from regress.bisect.measuring.ends import EndComparison
from regress.bisect.measuring.level import level_of
from regress.bisect.measuring.state import SearchState
from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.measuring.tester import PointTester
from regress.bisect.source_history import reduce_command
from regress.bisect.summary import BisectSummary, Kind
from regress.cache import read_blob
from regress.engine.policy import StopReason
from regress.engine.session import Session
from regress.model import Job


class Bisection:
    def __init__(self, session: Session, options: BisectOptions, max_runs: int | None) -> None:
        self.session, self.options = session, options
        self.tester = PointTester(session, options, max_runs)
        self.stopped: Limit | None = None

    def compare_ends(self, history: History) -> SearchState:
        """The search for the symptom that differs most surely between the two ends."""
        ends, record = f"{history.side(0)} {history.side(history.size - 1)}", self.tester.record
        if ends in record.symptoms:
            return SearchState(self.tester, history, record.symptoms[ends], self.options)
        comparison = EndComparison(self.tester, history, self.options)
        with self._until_stopped():
            state = comparison.choose()
            if state.search.ends_differ:
                record.symptoms[ends] = state.symptom
                self.session.save_state(record)
                self.session.listener.announce(f"Following {state.symptom.name}")
            return state
        return comparison.closest()

    def search_inside(self, outer: SearchState, history: History, depth: int) -> SearchState:
        """Searches a history that lies inside the culprit of `outer`, such as a merged branch."""
        # The levels' chances of being wrong add up, so each level is allowed half of the one before.
        options = replace(self.options, confidence=1 - (1 - self.options.confidence) / 2**depth)
        found = outer.search.conclusion()
        known = outer.search.pooled(found.first, found.last)
        return self.find_culprit(SearchState(self.tester, history, outer.symptom, options, known))

    def find_culprit(self, state: SearchState) -> SearchState:
        """Where the culprit's failure also appears on its good side, this goes on to where that failure begins."""
        self._search(state)
        while not self.stopped and (further := state.good_side()):
            self._search(further)
            if not further.search.ends_differ:
                self._search(state)  # The new runs count here too.
                break
            state = further
        return state

    def _search(self, state: SearchState) -> None:
        history, search, tester, symptom = state.history, state.search, self.tester, state.symptom
        tester.status = state.status
        with self._until_stopped():
            while not self.stopped:
                state.update()
                search.built, search.build_cost = history.built(), tester.build_cost
                # An excluded end is still asked for once, so that the history says why it cannot run.
                search.excluded.update(history.excluded().difference(search.unmeasured_ends()))
                if (probe := search.next_probe()) is None:
                    break
                point, builds = state.point_to_run(probe.point), tester.record.builds
                jobs = tester.open(history, point, symptom.case)
                state.update()  # The build may have given code that is already tested.
                if jobs and state.point_to_run(point) == point:
                    tester.run({symptom.case: probe.runs}, jobs, symptom.test_filter)
                    state.update()
                    if untestable := state.untestable.get(point):
                        self.session.listener.announce(f"  cannot be tested: {untestable.reason}")
                if tester.record.builds > builds:
                    history.free_disk(search.posterior.median())
        state.update()

    @contextmanager
    def _until_stopped(self) -> Iterator[None]:
        try:
            yield
        except StoppedError as stop:
            self.stopped = stop.limit
        except KeyboardInterrupt:
            self.stopped, self.session.stop_reason = "interrupted", StopReason.INTERRUPTED

    def summary(self, kind: Kind, states: list[SearchState], path: list[int]) -> BisectSummary:
        """`path` has the indexes of the searches that led from the outermost history to the culprit."""
        levels = [level_of(state) for state in states]
        state, level = states[path[-1]], levels[path[-1]]
        inner_search_was_stopped = self.stopped and states[-1] is not state
        isa = self._listings(state, level.first - 1, level.last) if level.status in ("found", "range") else None
        job = self.tester.job(state.symptom.case, state.history.side(level.last))
        return BisectSummary(
            kind=kind,
            options=self.options,
            symptom=state.symptom if state.symptom.case else None,
            status="inconclusive" if inner_search_was_stopped else level.status,
            culprits=[label.name for label in state.culprits(level.first, level.last)],
            probability=math.prod(levels[index].probability for index in path),
            runs=self.tester.runs,
            builds=self.tester.record.builds,
            levels=levels,
            decisive=path[-1],
            run=self.session.run,
            origin=self.session.origin,
            stopped=self.stopped,
            simulated=self.tester.record.simulated,
            runner=job.request.runner if job else "",
            compiler=job.request.toolchain.version_line if job else "",
            example=state.example(level.last),
            isa=isa,
            reduce_command=self._reduce_command(kind, state, level.first - 1, level.last) if isa else None,
        )

    def _reduce_command(self, kind: Kind, state: SearchState, *points: int) -> str | None:
        before, after = (self.tester.job(state.symptom.case, state.history.side(point)) for point in points)
        if before is None or after is None or self.options.metric:
            return None
        return reduce_command(kind, *((before, after) if self.options.find_fix else (after, before)))

    def _listings(self, state: SearchState, *points: int) -> tuple[str, str] | None:
        history, case = state.history, state.symptom.case
        jobs = [self.tester.job(case, history.side(point)) for point in points]
        if not all(jobs) and not self.stopped and not history.excluded().intersection(points):
            with self._until_stopped():  # After a resume the jobs are planned again, from cached artifacts.
                jobs = [self.tester.open(history, point, case).get(case) for point in points]
        listings = [_listing_of(job) for job in jobs if job and "artifact" in job.request.blobs]
        return (listings[0], listings[1]) if len(listings) == 2 and all(listings) else None


def _listing_of(job: Job) -> str:
    from regress.isa.disassembly import disassemble

    request = job.request
    if "listing" in request.blobs:
        return read_blob(request.blobs["listing"]).decode()
    if request.toolchain.objdump is None:
        return ""
    return disassemble(read_blob(request.blobs["artifact"]), request.case.arch, request.toolchain.objdump)
