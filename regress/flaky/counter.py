"""Counts the hits of one test. `run`, `gate`, `amplify` and `bisect` all count with this class."""

from collections import Counter

from regress.flaky.bursts import BurstCheck
from regress.flaky.devices import odd_device
from regress.flaky.intervals import Rate, rate_of_trials
from regress.model import Device


class HitCounter:
    """Give it one test's attempts in the order in which they were asked for.

    A program may report many trials in one attempt ("3 of 1000 wrong"). They share a process, so they may all
    fail together. Only attempts are independent, and so every statistical test here counts attempts.
    """

    def __init__(self) -> None:
        self.attempts = 0
        self.attempts_hit = 0
        self.trials = 0
        self.trials_hit = 0
        self._bursts = BurstCheck()
        self._attempts_by_device: Counter[tuple[str, str]] = Counter()
        self._hits_by_device: Counter[tuple[str, str]] = Counter()

    def add(self, device: Device, hits: int, trials: int = 1) -> None:
        """Counts one attempt, unless it had no trials: a skip or an error says nothing of a rate."""
        if not trials:
            return
        self.attempts += 1
        self.trials += trials
        self._attempts_by_device[device.host, device.id] += 1
        self._bursts.add(hits > 0)
        if hits:
            self.attempts_hit += 1
            self.trials_hit += hits
            self._hits_by_device[device.host, device.id] += 1

    def rate(self, *, fixed: bool) -> Rate:
        """`fixed` says that the number of attempts did not depend on their results."""
        return rate_of_trials(self.trials_hit, self.trials, self.attempts, fixed=fixed)

    def warnings(self) -> list[str]:
        """The signs that the attempts do not share one rate: an odd device, or hits in bursts."""
        return [warning for warning in (self.device_warning(), self.burst_warning()) if warning]

    def burst_warning(self) -> str | None:
        return self._bursts.warning()

    def device_warning(self) -> str | None:
        counts = {
            f"{gpu} of {host}" if gpu else host: (self._hits_by_device[host, gpu], attempts)
            for (host, gpu), attempts in self._attempts_by_device.items()
        }
        odd = odd_device(counts)
        return odd.warning() if odd else None
