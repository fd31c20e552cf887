"""Runs regress's own bisect on a simulated history. Only the engine is replaced: an attempt is a random draw."""

import math
from dataclasses import dataclass
from unittest.mock import patch

from regress.bisect.bisection import Bisection
from regress.bisect.history import History, Label
from regress.bisect.measuring.symptom import BisectOptions
from regress.bisect.measuring.tester import PointTester
from regress.engine.events import Listener
from regress.engine.policy import StopReason
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result

COMMITS = 1024
TEST = "Victim"
REQUEST = Request(Case("case", Command("", "")), NO_TOOLCHAIN, "command")
DEVICE = Device("host")


@dataclass
class Scenario:
    rates: dict[int, float]  # From each of these commits on, oldest first.
    likely: frozenset[int] = frozenset()
    needs_other_tests: bool = False  # The test never hits when it runs alone.

    @property
    def culprit(self):
        return list(self.rates)[1]

    def rate(self, point):
        return self.rates[max(start for start in self.rates if start <= point)]


class SimulatedHistory(History):
    title, size = "simulated", COMMITS + 1

    def __init__(self, likely):
        self.likely = likely

    def side(self, point):
        return str(point)

    def labels(self, points):
        return [Label(str(point)) for point in points]

    def jobs_at(self, point, case):
        return [Job(REQUEST, str(point))]


class SimulatedSession:
    deadline = math.inf

    def __init__(self, scenario, random):
        self.scenario, self.random, self.listener = scenario, random, Listener()

    def execute(self, jobs, policy):
        while order := policy.next_order():
            (step,) = order
            policy.observe(Attempt(step.job, step.number, 0, DEVICE, 0, 0, self.results(step), step.tests))
        return StopReason.DONE

    def results(self, step):
        hit = self.random.random() < self.scenario.rate(int(step.job[1]))
        if not self.scenario.needs_other_tests:
            return (Result(Outcome.FAIL, signature="wrong") if hit else Result(Outcome.PASS),)
        if step.tests:
            return (Result(Outcome.PASS, TEST),)
        return Result(Outcome.PASS, "Polluter"), Result(Outcome.FAIL if hit else Outcome.PASS, TEST)

    def load_state(self, kind):
        return kind()

    def save_state(self, state):
        pass

    def register(self, jobs):
        pass

    def calibrate(self, jobs, like):
        return jobs

    def slots_for(self, jobs):
        return 1


def simulated_bisect(scenario, random, build_cost, test):
    """Returns the commit that it named or None, its runs, and its builds."""
    bisection = Bisection(SimulatedSession(scenario, random), BisectOptions(test=test), max_runs=None)
    with patch.object(PointTester, "build_cost", build_cost):
        state = bisection.compare_ends(SimulatedHistory(scenario.likely))
        if state.search.ends_differ:
            state = bisection.find_culprit(state)
    found = state.search.conclusion()
    return found.first if found.status == "found" else None, bisection.tester.attempts, bisection.tester.record.builds
