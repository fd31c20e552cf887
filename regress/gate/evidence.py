"""What the pairs have shown of one test's hit rate, signatures and skips. All of it is anytime-valid."""

from collections import Counter

from regress.flaky.paired import RiseExclusion, least_count, loses
from regress.gate.side import Sighting

# How a test's chance of a false alarm is shared among the ways to reject it.
RATE_SHARE, SIGNATURE_SHARE, SKIP_SHARE, METRIC_SHARE = 0.5, 0.2, 0.1, 0.2


def share_of(position: int) -> float:
    """For the first, second, third... of an unknown number of things. The shares add up to one."""
    return 1 / (position * (position + 1))


class Evidence:
    """Once shown, a thing stays shown: the error bounds hold for the whole course of a run."""

    def __init__(self, tolerance: float, alpha: float) -> None:
        self._tolerance, self._alpha = tolerance, alpha
        self.pairs = 0  # In which both sides ran.
        self._losses = self._wins = 0
        self._rise = 0.0
        # Where a program counts its own trials, neither they nor its attempts may hit more often.
        self._by_attempt, self._by_trial = RiseExclusion(tolerance), RiseExclusion(tolerance)
        self._signature_alphas: dict[str, float] = {}
        self._baseline_signatures: set[str] = set()
        self._new_signatures: Counter[str] = Counter()
        self.dropped = self._picked_up = 0  # Pairs that only the baseline ran, and only the candidate.
        self.worse = self.better = self.stopped_running = False
        self.new_signature: str | None = None

    def add(self, baseline: Sighting, candidate: Sighting) -> bool:
        """Returns whether the pair told anything."""
        if baseline.share is not None and candidate.share is not None:
            self._add_shares(baseline.share, candidate.share)
            if baseline.signatures or candidate.signatures:
                self._add_signatures(baseline.signatures, candidate.signatures)
        elif baseline.share is not None and candidate.withheld:
            self.dropped += 1
            self.stopped_running |= loses(self.dropped, self._picked_up, self._alpha * SKIP_SHARE)
        elif candidate.share is not None and baseline.withheld:
            self._picked_up += 1
        else:
            return False
        return True

    @property
    def rise_excluded(self) -> bool:
        """In the hit rate, in any signature that the baseline lacks, and in skips that it lacks."""
        if not (self._by_attempt.excluded and self._by_trial.excluded):
            return False
        return all(exclusion.excluded for exclusion in self._novelties())

    @property
    def looks_better(self) -> bool:
        """Whether the rate has dropped by more than the tolerance, on the face of it."""
        return -self._rise > self._tolerance * self.pairs

    def pairs_needed(self) -> int | None:
        """Further pairs to a decision, if they go as these did."""
        exclusions = [self._by_attempt, self._by_trial, *self._novelties()]

        def enough(total: int) -> bool:
            growth = total / self.pairs
            return (
                all(exclusion.excluded or exclusion.would_exclude(growth) for exclusion in exclusions)
                or loses(self._losses * growth, self._wins * growth, self._alpha * RATE_SHARE)
                or loses(self.dropped * growth, self._picked_up * growth, self._alpha * SKIP_SHARE)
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

    def _novelties(self) -> list[RiseExclusion]:
        """A rise in what only the candidate does can hide behind a steady hit rate."""
        counts = []
        if self._new_signatures and self._baseline_signatures:
            counts.append((max(self._new_signatures.values()), self.pairs))
        if self.dropped and not self._picked_up:
            counts.append((self.dropped, self.pairs + self.dropped))
        return [RiseExclusion.after(self._tolerance, count, pairs) for count, pairs in counts]
