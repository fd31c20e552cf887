"""The sequential tests on one test's hit rate, signatures and skips. docs/statistics.md describes them."""

from collections import Counter

from regress.flaky.paired import RiseExclusion, least_count, loses
from regress.gate.side import Observation

# How a test's chance of a false alarm is shared among the ways to reject it.
RATE_SHARE, SIGNATURE_SHARE, SKIP_SHARE, METRIC_SHARE = 0.5, 0.2, 0.1, 0.2


def share_of(position: int) -> float:
    """The share of alpha for the n-th of an unknown number of things. All the shares add up to one."""
    return 1 / (position * (position + 1))


class PairedStatistics:
    """A conclusion is never taken back, as its error bound holds for the whole run."""

    def __init__(self, tolerance: float, alpha: float) -> None:
        self._tolerance, self._alpha = tolerance, alpha
        self.pairs = 0  # The pairs in which both sides ran.
        self._losses = self._wins = 0  # The pairs in which the candidate hit more, and less.
        self._rise = 0.0
        # If a program counts its own trials, a rise must be excluded both in its trials and in its attempts.
        self._by_attempt, self._by_trial = RiseExclusion(tolerance), RiseExclusion(tolerance)
        self._signature_alphas: dict[str, float] = {}
        self._baseline_signatures: set[str] = set()
        self._new_signatures: Counter[str] = Counter()
        self.only_baseline_ran = self._only_candidate_ran = 0
        self.worse = self.better = self.stopped_running = False
        self.new_signature: str | None = None

    def add(self, baseline: Observation, candidate: Observation) -> bool:
        """Returns whether the pair says anything about the test."""
        if baseline.hit_share is not None and candidate.hit_share is not None:
            self._add_shares(baseline.hit_share, candidate.hit_share)
            if baseline.signatures or candidate.signatures:
                self._add_signatures(baseline.signatures, candidate.signatures)
        elif baseline.hit_share is not None and candidate.cannot_run:
            self.only_baseline_ran += 1
            self.stopped_running |= loses(self.only_baseline_ran, self._only_candidate_ran, self._alpha * SKIP_SHARE)
        elif candidate.hit_share is not None and baseline.cannot_run:
            self._only_candidate_ran += 1
        else:
            return False
        return True

    @property
    def rise_excluded(self) -> bool:
        """Whether a rise is excluded in the hit rate, and in signatures and skips that only the candidate has."""
        if not (self._by_attempt.excluded and self._by_trial.excluded):
            return False
        return all(exclusion.excluded for exclusion in self._candidate_only_exclusions())

    @property
    def looks_better(self) -> bool:
        """Whether the observed rate has dropped by more than the tolerance. That may still be chance."""
        return -self._rise > self._tolerance * self.pairs

    def pairs_needed(self) -> int | None:
        """How many more pairs a decision takes, if the rates stay as they are."""
        exclusions = [self._by_attempt, self._by_trial, *self._candidate_only_exclusions()]

        def enough(total: int) -> bool:
            growth = total / self.pairs
            return (
                all(exclusion.excluded or exclusion.would_exclude(growth) for exclusion in exclusions)
                or loses(self._losses * growth, self._wins * growth, self._alpha * RATE_SHARE)
                or loses(self.only_baseline_ran * growth, self._only_candidate_ran * growth, self._alpha * SKIP_SHARE)
                or any(
                    loses(count * growth, 0, self._signature_alphas[signature])
                    for signature, count in self._new_signatures.items()
                )
            )

        total = least_count(enough, above=self.pairs)
        return total and total - self.pairs

    def _add_shares(self, baseline: float, candidate: float) -> None:
        self.pairs += 1
        self._by_attempt.add((candidate > 0) - (baseline > 0))
        self._by_trial.add(candidate - baseline)
        if candidate != baseline:
            self._rise += candidate - baseline
            self._losses += candidate > baseline
            self._wins += candidate < baseline
            self.worse |= self._rise > 0 and loses(self._losses, self._wins, self._alpha * RATE_SHARE)
            self.better |= self._rise < 0 and loses(self._wins, self._losses, self._alpha * RATE_SHARE)

    def _add_signatures(self, baseline: frozenset[str], candidate: frozenset[str]) -> None:
        for signature in sorted(baseline | candidate):
            share = SIGNATURE_SHARE * share_of(len(self._signature_alphas) + 1)
            self._signature_alphas.setdefault(signature, self._alpha * share)
        self._baseline_signatures |= baseline
        for signature in baseline:
            self._new_signatures.pop(signature, None)
        for signature in sorted(candidate - self._baseline_signatures):
            self._new_signatures[signature] += 1
            shown = loses(self._new_signatures[signature], 0, self._signature_alphas[signature])
            if shown and self.new_signature is None:
                self.new_signature = signature

    def _candidate_only_exclusions(self) -> list[RiseExclusion]:
        """A new signature or a new skip can hide behind a steady hit rate, so each is tested by itself."""
        counts = []
        if self._new_signatures and self._baseline_signatures:
            counts.append((max(self._new_signatures.values()), self.pairs))
        if self.only_baseline_ran and not self._only_candidate_ran:
            counts.append((self.only_baseline_ran, self.pairs + self.only_baseline_ran))
        return [RiseExclusion.after(self._tolerance, count, pairs) for count, pairs in counts]
