"""One bisect: chooses a subject on its first history, and follows it through that one and any inside it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from regress.bisect.belief import Counts
from regress.bisect.bench import Bench
from regress.bisect.history import History, StoppedError
from regress.bisect.subject import Question, Subject
from regress.bisect.summary import Kind, Summary
from regress.bisect.survey import Survey
from regress.bisect.trail import Trail
from regress.cache import read_blob
from regress.engine.dispatch import Ending
from regress.engine.session import Session
from regress.model import Job


class Bisection:
    def __init__(self, session: Session, question: Question, max_runs: int | None) -> None:
        """The session has begun."""
        self.question = question
        self.bench = Bench(session, question, max_runs)
        self.stopped = ""  # Why the run ended before its answer, if it did.
        self._session = session

    def survey(self, history: History, *, strict: bool = True) -> Trail:
        """The trail to follow, if its ends differ. `strict` makes bad input at an end an error."""
        note = f"subject {history.side(0)} {history.side(history.size - 1)}"
        if noted := self._session.note(note):
            trail = self.trail(history, msgspec.convert(noted, Subject))
            trail.update_all()
            return trail
        survey = Survey(self.bench, history, self.question, strict=strict)
        with self._stoppable():
            trail = survey.choose()
            if trail.search.ends_differ:
                self._session.set_note(note, trail.subject)
                self._session.listener.announce(f"Following {trail.subject.name}")
            return trail
        return survey.closest()

    def trail(
        self, history: History, subject: Subject, known: tuple[Counts, Counts] | None = None, depth: int = 0
    ) -> Trail:
        """With all that this run already knows of the history's points."""
        # The doubts of a descent's levels add up, so each is allowed half of the one before.
        question = replace(self.question, confidence=1 - (1 - self.question.confidence) / 2**depth)
        return Trail(self.bench, history, subject, question, known)

    def follow(self, trail: Trail) -> Trail:
        """Finds the culprit. Where the same failure appears on its good side, goes on to where that begins."""
        self._search(trail)
        while not self.stopped and (further := trail.good_side()):
            self._search(further)
            if not further.search.ends_differ:
                self._search(trail)  # The new runs count here too.
                break
            trail = further
        return trail

    def _search(self, trail: Trail) -> None:
        trail.update_all()
        history, search, bench = trail.history, trail.search, self.bench
        bench.status = trail.status
        point = None
        with self._stoppable():
            while not self.stopped:
                search.built, search.build_cost = history.built(), bench.build_cost
                # An end that has not run is asked for all the same, so that the history says why it cannot.
                search.closed.update(history.closed().difference(search.unmeasured_ends()))
                if (probe := search.next_probe()) is None:
                    return
                point, builds = probe.point, bench.builds
                if jobs := bench.open(history, point, trail.subject.case):
                    bench.run({trail.subject.case: probe.runs}, jobs, trail.subject.test_filter)
                trail.update(point)
                if jobs and point in trail.excuses:
                    self._session.listener.announce(f"  cannot be tested: {trail.excuses[point][0]}")
                if bench.builds > builds:
                    history.make_room(float(search.belief.quantiles(np.array([0.5]))[0]))
        if point is not None:
            trail.update(point)

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        try:
            yield
        except StoppedError as stop:
            self.stopped = str(stop)
        except KeyboardInterrupt:
            self.stopped, self._session.ending = "interrupted", Ending.INTERRUPTED

    def summary(self, kind: Kind, trails: list[Trail], path: list[int], **details: Any) -> Summary:
        """`path` numbers the trails that lead from the first history to the culprit."""
        levels = [trail.level() for trail in trails]
        trail, level = trails[path[-1]], levels[path[-1]]
        cut_short = self.stopped and trails[-1] is not trail
        answered = level.status in ("found", "range")
        isa = self._isa_around(trail, level.first - 1, level.last) if answered else None
        example, attempt = trail.example(level.last)
        job = self.bench.job(trail.subject.case, trail.history.side(level.last))
        return Summary(
            kind=kind,
            question=self.question,
            subject=trail.subject if trail.subject.case else None,
            status="inconclusive" if cut_short else level.status,
            culprits=[label.name for label in trail.culprits(level.first, level.last)],
            probability=math.prod(levels[index].probability for index in path),
            runs=self.bench.runs,
            builds=self.bench.builds,
            levels=levels,
            decisive=path[-1],
            run=self._session.run,
            stopped=self.stopped,
            simulated=self.bench.simulated,
            runner=job.request.runner if job else "",
            compiler=job.request.toolchain.version_line if job else "",
            example=example,
            example_attempt=attempt,
            isa=isa,
            **details,
        )

    def _isa_around(self, trail: Trail, *points: int) -> tuple[str, str] | None:
        history, case = trail.history, trail.subject.case
        jobs = [self.bench.job(case, history.side(point)) for point in points]
        if not all(jobs) and not self.stopped and not history.closed().intersection(points):
            # After a resume. The artifacts come from the cache.
            with self._stoppable():
                jobs = [self.bench.open(history, point, case).get(case) for point in points]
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
