"""The engine's loop, over an executor that finishes its batches in a seeded random order."""

import itertools
import random

from regress.engine.events import Listener
from regress.engine.executor import Collected, Executor
from regress.engine.loop import AttemptLoop
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.seeds import seed_of
from regress.model import NO_TOOLCHAIN, Attempt, Case, Command, Device, Job, Outcome, Request, Result, Step

JOBS = {job.key: job for side in "ab" for job in [Job(Request(Case("c", Command("", "")), NO_TOOLCHAIN, ""), side)]}
A, B = JOBS


def attempt_of(step):
    return Attempt(step.job, step.number, 0, Device("host"), 0, 1e-4, (Result(Outcome.PASS),))


class Shuffling(Executor):
    slots = 4

    def __init__(self):
        self.batches, self.ran, self.rng = [], [], random.Random(3)

    @property
    def busy(self):
        return len(self.batches)

    def submit(self, batch, requests):
        self.batches.append(batch)

    def collect(self, seconds):
        batch = self.batches.pop(self.rng.randrange(len(self.batches)))
        done = self.rng.randint(0, len(batch))
        steps = [task.step for tasks in batch[:done] for task in tasks]
        self.ran += steps
        return Collected([attempt_of(step) for step in steps], batch[done:])

    def close(self):
        return []


def run_loop(pairs, **keys):
    policy, executor, stored = FixedOrders((Step(A, n), Step(B, n)) for n in range(pairs)), Shuffling(), []
    stop_reason = AttemptLoop(
        JOBS, policy, executor, Listener(), seed_of=lambda *_: 0, store=stored.extend, **keys
    ).run()
    assert stop_reason is StopReason.DONE
    return policy.attempts, executor.ran, stored


def test_each_attempt_is_stored_once_and_observed_in_the_order_asked_for():
    observed, ran, stored = run_loop(500)
    assert [step.number for step in ran if step.job == A] != list(range(500))
    assert [attempt.number for attempt in observed if attempt.job == A] == list(range(500))
    assert sorted((attempt.job, attempt.number) for attempt in stored) == [(job, n) for job in JOBS for n in range(500)]


def test_a_resumed_run_completes_half_a_pair_and_counts_all_that_was_stored():
    earlier = {A: [0, 1, 7], B: [0]}
    observed, ran, stored = run_loop(3, stored=lambda job: [attempt_of(Step(job.key, n)) for n in earlier[job.key]])
    assert sorted((step.job, step.number) for step in ran) == [(A, 2), (B, 1), (B, 2)]
    assert (len(stored), len(observed)) == (3, 7)


def test_seeds_never_repeat_within_a_job_and_are_even_in_their_low_bits():
    seeds = [seed_of(1, A, number) for number in range(50_000)]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) < max(seeds) < 2**31
    assert 0.095 < sum(seed % 10 == 0 for seed in seeds) / len(seeds) < 0.105
    assert 0.24 < sum(a % 2 and b % 2 for a, b in itertools.pairwise(seeds)) / len(seeds) < 0.26
