"""Drives a policy without processes: each job's attempts are drawn from a function of a random source."""

import random
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

from regress.flaky.intervals import ALPHA
from regress.gate.paired_case import PairedCase
from regress.gate.policy import GatePolicy
from regress.gate.summary import BASELINE, CANDIDATE, GateOptions, GateSummary
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result

HOST = Device("host")
PASS = Result(Outcome.PASS)
FAIL = Result(Outcome.FAIL, signature="fail: wrong", message="wrong")


@dataclass(frozen=True)
class Polluted:
    """A program of two tests. The second hits at this rate, but only if the first ran before it."""

    rate: float


def job(name, side, source=None, **keys):
    case = Case(name, keys.pop("body", Command("true", ".")), **keys)
    return Job(Request(case, NO_TOOLCHAIN, "command"), side, settled=source if type(source) is Result else None)


def draw(source, rng, tests=()):
    """A source is a hit rate, a settled result, a function that gives results, or a dict of inner tests."""
    if isinstance(source, int | float):
        return (FAIL if rng.random() < source else PASS,)
    if isinstance(source, Result):
        return (source,)
    if isinstance(source, Polluted):
        return draw({"polluter": 0, "victim": source.rate if not tests or "polluter" in tests else 0}, rng, tests)
    if callable(source):
        results = source(rng)
        return (results,) if isinstance(results, Result) else tuple(results)
    results = []
    for test in source:
        if not tests or test in tests:
            (result,) = draw(source[test], rng)
            results.append(Result(result.outcome, test, result.message, result.signature))
            if result.outcome is Outcome.CRASH:
                break
    return tuple(results) or (Result(Outcome.ERROR, message="no test ran"),)


def drive(policy, sources, rng, slots=1, seconds=lambda key: 1.0, budget=None):
    """Returns every step that was run."""
    steps, in_flight = [], deque()
    while budget is None or len(steps) < budget:
        while len(in_flight) < slots and (order := policy.next_order()) is not None:
            in_flight.append(order)
        if not in_flight:
            break
        for step in in_flight.popleft():
            results = draw(sources[step.job], rng, step.tests)
            policy.observe(Attempt(step.job, step.number, 0, HOST, 0.0, seconds(step.job), results, step.tests))
            steps.append(step)
    return steps


def gate(cases, seed=0, options=GateOptions(), slots=1, budget=None, **keys):  # noqa: B008 (a frozen record)
    """Each case is a baseline's source and a candidate's. Returns the summary and the steps."""
    pairs, sources = [], {}
    for index, (baseline, candidate) in enumerate(cases):
        pair = (
            job(f"case{index}", BASELINE, baseline, **keys),
            job(f"case{index}", CANDIDATE, candidate, **keys),
        )
        pairs.append(pair)
        sources |= {pair[0].key: baseline, pair[1].key: candidate}
    policy = GatePolicy(pairs, options, seed)
    steps = drive(policy, sources, random.Random(seed), slots, budget=budget)
    return GateSummary("old", "new", policy.rows(), expect_fixed=options.expect_fixed), steps


def one_of(cases, before, after, seed):
    """The last row of one case in a suite of that many. Cases share nothing but the chance of a false alarm."""
    case = PairedCase(job("c", BASELINE), job("c", CANDIDATE), GateOptions(), ALPHA / cases, seed)
    policy = SimpleNamespace(next_order=lambda: case.next_order() if case.is_ready else None, observe=case.observe)
    drive(policy, {("c", BASELINE): before, ("c", CANDIDATE): after}, random.Random(seed))
    return case.rows()[-1]
