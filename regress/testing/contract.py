"""The base of the contract tests, which reach the runner as a user does, through the engine and a worker process."""

from collections.abc import Callable, Iterator

import pytest

from regress.engine.policy import FixedOrders
from regress.engine.session import Session
from regress.engine.settings import Settings
from regress.model import NO_TOOLCHAIN, Attempt, Case, Outcome, Step, Toolchain

Run = Callable[..., list[Attempt]]


class RunnerContract:
    runner: str  # The name of a runner that an installed plugin offers.
    toolchain: str | None = None  # As `--toolchain` takes it.

    def _toolchain(self) -> Toolchain:
        from regress.toolchains.resolve import resolve_toolchain

        return resolve_toolchain(self.toolchain) if self.toolchain else NO_TOOLCHAIN

    @pytest.fixture(scope="class")
    @classmethod
    def session(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Session]:
        """One worker serves all the tests, so that what an attempt leaves behind shows in later ones."""
        settings = Settings(db=tmp_path_factory.mktemp("contract") / "history.db", runner=cls.runner, slots=1, seed=1)
        with Session("run", settings) as session:
            session.begin({})
            yield session
            session.finish()

    @pytest.fixture
    def run(self, session: Session, request: pytest.FixtureRequest) -> Run:
        sides = (f"{request.node.name} {number}" for number in range(1000))

        def run(case: Case, times: int = 1) -> list[Attempt]:
            (job,) = session.calibrate(session.plan([case], self._toolchain(), next(sides)))
            assert job.request.runner == self.runner, f"the runner does not accept {case.id}"
            assert job.settled is None, f"the case did not run: {job.settled}"
            policy = FixedOrders((Step(job.key, number),) for number in range(times))
            session.execute([job], policy)
            return policy.attempts

        return run


def outcomes(attempts: list[Attempt]) -> list[Outcome]:
    """The outcomes of a case that has no inner tests. An `error` fails the test with its message."""
    results = [result for attempt in attempts for result in attempt.results]
    assert not (errors := [each.message for each in results if each.outcome is Outcome.ERROR]), errors[0]
    return [result.outcome for result in results]
