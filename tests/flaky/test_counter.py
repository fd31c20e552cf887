import random

import pytest

from regress.flaky.counter import HitCounter
from regress.model import Device

HOST = Device("host")


def test_trials_that_fail_together_leave_the_true_rate_inside_the_interval():
    dice, missed = random.Random(1), 0
    for _ in range(400):
        counter = HitCounter()
        for _ in range(10):
            counter.add(HOST, 1000 if dice.random() < 0.2 else 0, 1000)
        rate = counter.rate(fixed=True)
        missed += not rate.low <= 0.2 <= rate.high
    assert missed <= 20


def test_clean_trials_bound_the_rate_only_as_far_as_their_attempts_do():
    counter = HitCounter()
    for _ in range(20):
        counter.add(HOST, 0, 1000)
    counter.add(HOST, 0, 0)
    rate = counter.rate(fixed=True)
    assert (counter.attempts, rate.runs) == (20, 20_000)
    assert rate.high == pytest.approx(1 - 0.025 ** (1 / 20))


def test_one_bad_attempt_does_not_make_its_device_odd_but_many_do():
    counter = HitCounter()
    counter.add(Device("host", "0"), 1000, 1000)
    counter.add(Device("host", "1"), 0, 1000)
    assert counter.warnings() == []
    for _ in range(19):
        counter.add(Device("host", "0"), 1, 1000)
        counter.add(Device("host", "1"), 0, 1000)
    assert counter.warnings() == ["device 0 of host differs from the rest: it hit 20/20, and the others 0/20"]
