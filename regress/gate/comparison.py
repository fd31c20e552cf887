"""Decides whether one test regressed, from its pairs of attempts."""

import math

from msgspec.structs import asdict

from regress.errors import ExitCode
from regress.flaky.intervals import clean_runs_to_exclude
from regress.flaky.paired import pairs_to_exclude
from regress.gate.metrics import MetricComparison, rule_for
from regress.gate.side import Observation, SideCounts
from regress.gate.statistics import METRIC_SHARE, PairedStatistics, share_of
from regress.gate.summary import (
    Decision,
    Example,
    GateOptions,
    Kind,
    MetricChange,
    MetricStatus,
    Row,
    points,
    regressed,
    undecided,
)
from regress.model import Job, Outcome

CONFIRMING_PAIRS = 2  # A deterministic difference must show this many times.
# The gate gives up on a test after this many pairs in a row that say nothing about it.
GIVE_UP_IF_NEVER_RAN, GIVE_UP_IF_IT_CAN_RUN = 5, 30


class Comparison:
    """One test on both sides. `alpha` is its share of the gate's chance of a false alarm."""

    def __init__(self, jobs: tuple[Job, Job], test: str, options: GateOptions, alpha: float) -> None:
        self.baseline, self.candidate = map(SideCounts, jobs)
        self._case, self._test, self._options, self._alpha = jobs[1].request.case, test, options, alpha
        self._candidate_settled = jobs[1].settled is not None  # Known without running, so it needs no confirming.
        self._statistics = PairedStatistics(options.tolerance, alpha)
        self._metrics: dict[str, MetricComparison] = {}
        self._declared_deterministic = self._deterministic = all(job.settled for job in jobs) or all(
            job.request.case.deterministic or job.request.case.is_static for job in jobs
        )
        self._first_pair: object = None  # A deterministic case must repeat it.
        self._repeats = 0
        self._useless_pairs = 0  # The latest pairs in a row that said nothing about the test.

    def add(self, baseline: Observation, candidate: Observation) -> None:
        if not self._statistics.add(baseline, candidate):
            self._useless_pairs += 1
            return
        self._useless_pairs = 0
        if self._deterministic:
            seen = [(side.hit_share, side.signatures) for side in (baseline, candidate)]
            self._first_pair = self._first_pair or seen
            self._deterministic = seen == self._first_pair
            self._repeats += 1
        for name in sorted(self.baseline.metric_names):
            rule = rule_for(self._case, name, self._options.metric_threshold)
            # A norm of NaN or infinity is not read as a metric, so one that a passing run lacks is taken as infinite.
            is_required = rule.is_error_norm and baseline.hit_share == candidate.hit_share == 0
            if not is_required and not (name in baseline.metrics and name in candidate.metrics):
                continue
            if name not in self._metrics:
                alpha = self._alpha * METRIC_SHARE * share_of(len(self._metrics) + 1)
                self._metrics[name] = MetricComparison(name, rule, alpha, self._options.tolerance)
            self._metrics[name].add(baseline.metrics.get(name, math.inf), candidate.metrics.get(name, math.inf))

    @property
    def may_yet_hit(self) -> bool:
        """Whether more pairs could show a hit that none has shown so far."""
        return self._statistics.pairs > 0 and not (self._deterministic or self._useless_pairs)

    @property
    def is_blocked(self) -> bool:
        """Whether it was given up because the program keeps ending before this test."""
        decision = self.decision()
        is_given_up = decision is not None and decision.kind is Kind.UNDECIDED
        return is_given_up and bool(self.baseline.unreached or self.candidate.unreached)

    def decision(self, *, final: bool = False) -> Decision | None:
        """Returns None while more pairs are wanted. `final` says that there will be no more."""
        gives_up = self._useless_pairs >= self._give_up_after()
        final = final or gives_up
        if not (self.baseline.attempts and self.candidate.attempts):
            decision = self._decide_without_a_pair(final)
        else:
            decision = self._decide_deterministic() if self._deterministic else self._decide_rates(final)
            if self._metrics and (final or decision):
                decision = self._with_metrics(decision)
            has_no_rate = self._candidate_settled or self.baseline.job.settled
            if has_no_rate and self.candidate.tally.hits and decision and decision.exit_code is ExitCode.OK:
                return undecided("the output differs from run to run, so the rates are unknown; give it a reference")
        return decision or (self._given_up() if gives_up else None)

    def row(self) -> Row:
        decision = self.decision(final=True)
        needed = None if decision else self._pairs_needed()
        decision = decision or self._cut_short()
        is_accepted = decision.exit_code is ExitCode.OK
        before, after = self.baseline.findings, self.candidate.findings
        only_metrics_block = self._statistics.rise_excluded and decision.kind in (Kind.METRIC, Kind.UNDECIDED)
        is_excluded = (is_accepted or only_metrics_block) and not self._deterministic
        both_ran = self.baseline.attempts and self.candidate.attempts
        fully_seen = both_ran and not self.candidate.unknown
        return Row(
            **asdict(decision),
            case=self._case.id,
            test=self._test,
            suite=self._case.suite,
            baseline=self.baseline.summary(),
            candidate=self.candidate.summary(),
            suspect=is_accepted and self.candidate.tally.hits > 0 and not self.baseline.tally.hits,
            excluded_rise=self._options.tolerance if is_excluded else None,
            runs_needed=needed,
            static=self._case.is_static,
            deterministic=self._deterministic,
            metrics=self._metric_changes(decision),
            new_findings=tuple(after[key][0] for key in after if both_ran and key not in before),
            fixed_findings=tuple(before[key][0] for key in before if fully_seen and key not in after),
            example=self._example(),
            notes=self._notes(decision),
        )

    def _decide_without_a_pair(self, final: bool) -> Decision | None:
        """For a test that at least one side has never run."""
        baseline, candidate = self.baseline, self.candidate
        if candidate.does_not_build:
            if baseline.cannot_run and not baseline.own_errors:
                return undecided(f"the baseline {baseline.why_not_run()}; the candidate {candidate.why_not_run()}")
            confirmed = self._candidate_settled or candidate.tally.outcomes.total() >= CONFIRMING_PAIRS
            return regressed(Kind.NO_LONGER_BUILDS, f"the candidate {candidate.why_not_run()}") if confirmed else None
        if baseline.attempts and candidate.cannot_run:
            repeated = self._statistics.only_baseline_ran >= CONFIRMING_PAIRS and (final or self._deterministic)
            if self._candidate_settled or repeated or self._statistics.stopped_running:
                return self._stopped_running(f"the baseline runs it; the candidate {candidate.why_not_run()}")
        if candidate.attempts and baseline.cannot_run:
            return self._decide_candidate_alone(final)
        return None

    def _decide_candidate_alone(self, final: bool) -> Decision | None:
        why_not = self.baseline.why_not_run()
        if self.candidate.tally.hits:
            certain = final or self._deterministic or self._candidate_settled
            if not certain and self.candidate.attempts < GIVE_UP_IF_NEVER_RAN:  # The baseline may skip only at times.
                return None
            return undecided(f"the candidate hits, with nothing to compare it to: the baseline {why_not}")
        if not self._deterministic and self._clean_runs_missing():
            return None
        if self.baseline.does_not_build or self.baseline.own_errors:
            return Decision("improved", Kind.FIXED, f"the candidate passes; the baseline {why_not}")
        return Decision("unchanged", Kind.UNCHANGED, f"the candidate passes; the baseline {why_not}")

    def _decide_deterministic(self) -> Decision | None:
        baseline, candidate = self.baseline, self.candidate
        before, after = (set(side.findings or side.signatures) for side in (baseline, candidate))
        rise = candidate.tally.hits / candidate.tally.runs - baseline.tally.hits / baseline.tally.runs
        if candidate.unknown and after <= before:
            return undecided(f"part of the candidate could not be checked: {candidate.unknown[0]}")
        if before == after and not rise:
            if after:
                return Decision("unchanged", Kind.KNOWN, "both sides fail in the same way")
            return Decision("unchanged", Kind.UNCHANGED, "both sides pass")
        if self._repeats < CONFIRMING_PAIRS:
            return None
        if new := sorted(after - before):
            if candidate.findings:
                return regressed(Kind.NEW_FINDING, "the candidate has a finding that the baseline lacks")
            return self._new_signature(new[0]) if before else self._more_hits()
        if rise > 0:
            return self._more_hits()
        if after:
            return Decision("improved", Kind.KNOWN, "the candidate fixes some of the baseline's faults, but not all")
        return Decision("improved", Kind.FIXED, "the baseline fails, and the candidate passes")

    def _decide_rates(self, final: bool) -> Decision | None:
        statistics, before, after = self._statistics, self.baseline.tally.hits, self.candidate.tally.hits
        if statistics.worse:
            return self._more_hits()
        if statistics.new_signature is not None:
            return self._new_signature(statistics.new_signature) if before else self._more_hits()
        if statistics.stopped_running:
            return self._stopped_running(f"at times the candidate {self.candidate.why_not_run()}")
        if not statistics.rise_excluded:
            return None
        if not final and self._may_be_fixed():
            return None
        if statistics.better:
            if after:
                return Decision("improved", Kind.KNOWN, "the candidate hits less often, but still hits")
            return Decision("improved", Kind.FIXED, "only the baseline hits, too often for chance")
        excluded = f"a rise of {points(self._options.tolerance)} is excluded"
        if before:
            where = "it hits on both sides" if after else "only the baseline hit, too seldom to show a fix"
            return Decision("unchanged", Kind.KNOWN, f"{where}; {excluded}")
        return Decision("unchanged", Kind.UNCHANGED, f"{'only the candidate hit' if after else 'no hits'}; {excluded}")

    def _may_be_fixed(self) -> bool:
        """A likely fix is worth more runs to confirm it, though the gate would accept without them."""
        if self.candidate.tally.hits or not self.baseline.tally.hits:
            return self._statistics.looks_better and not self._statistics.better
        return not self._statistics.better or self._clean_runs_missing() > 0

    def _with_metrics(self, decision: Decision | None) -> Decision | None:
        """A test whose hit rate is acceptable, or still undecided, can be rejected for a metric."""
        if decision and decision.exit_code is not ExitCode.OK:
            return decision
        if worse := self._metrics_that_are("worse"):
            return regressed(Kind.METRIC, f"the metric {worse} got worse by more than the threshold")
        if decision is None or self._metrics_that_are("undecided"):
            return None
        if not (self.baseline.tally.hits or self.candidate.tally.hits) and (better := self._metrics_that_are("better")):
            return Decision("improved", Kind.METRIC, f"the metric {better} got better by more than the threshold")
        return decision

    def _stopped_running(self, reason: str) -> Decision:
        return regressed(Kind.NO_LONGER_RUNS if self.candidate.own_errors else Kind.NEWLY_SKIPPED, reason)

    def _more_hits(self) -> Decision:
        if self.baseline.tally.hits:
            return regressed(Kind.FLAKIER, "the candidate hits more often than the baseline")
        return regressed(Kind.NEWLY_FAILING, "only the candidate hits")

    def _new_signature(self, signature: str) -> Decision:
        return regressed(Kind.NEW_SIGNATURE, f"a known failure has a new signature: {signature}")

    def _given_up(self) -> Decision:
        sides = {"baseline": self.baseline, "candidate": self.candidate}
        stuck = {name: side for name, side in sides.items() if not side.attempts} or {
            name: side for name, side in sides.items() if side.last_uncounted or side.unreached or side.left_out
        }
        reasons = {name: side.why_not_run() for name, side in stuck.items()}
        if len(reasons) > len(set(reasons.values())):
            reason = f"the baseline, like the candidate, {reasons['baseline']}"
        else:
            reason = "; ".join(f"the {name} {why_not}" for name, why_not in reasons.items())
        return undecided(
            reason,
            skipped=all(side.only_skips for side in sides.values()),
            machine_fault=any(side.last_uncounted and side.last_uncounted.machine_fault for side in stuck.values()),
        )

    def _cut_short(self) -> Decision:
        if self._useless_pairs and not self._statistics.pairs:
            return self._given_up()
        if not (self.baseline.attempts or self.candidate.attempts):
            return undecided("it was not run")
        if metrics := self._metrics_that_are("undecided"):
            return undecided(f"there were too few runs to tell whether {metrics} got worse")
        if self._deterministic:
            return undecided("the sides differ, but that is not confirmed")
        return undecided("there were too few runs to tell whether the hit rate rose")

    def _pairs_needed(self) -> int | None:
        statistics = self._statistics
        if not statistics.pairs and self._useless_pairs:
            return None
        needs = [metric.pairs_needed() for metric in self._gated_metrics("undecided")]
        if self._deterministic:
            needs.append(1)
        elif not statistics.pairs:
            alone = self.baseline.cannot_run
            needs.append(self._clean_runs_missing() if alone else pairs_to_exclude(self._options.tolerance))
        elif not statistics.rise_excluded:
            needs.append(statistics.pairs_needed())
        return None if None in needs else max(filter(None, needs), default=None)

    def _give_up_after(self) -> int:
        sides = (self.baseline, self.candidate)
        if self._deterministic:
            return 1 if all(side.cannot_run and not side.own_errors for side in sides) else CONFIRMING_PAIRS
        can_run = self._statistics.pairs or any(side.unreached for side in sides)
        return GIVE_UP_IF_IT_CAN_RUN if can_run else GIVE_UP_IF_NEVER_RAN

    def _clean_runs_missing(self) -> int:
        return max(0, clean_runs_to_exclude(self._options.tolerance) - self.candidate.attempts)

    def _is_gated(self, metric: MetricComparison) -> bool:
        """Speed is not gated against a baseline that computes wrong answers. An error norm always is."""
        return metric.rule.is_error_norm or not self.baseline.is_wrong

    def _gated_metrics(self, status: MetricStatus) -> list[MetricComparison]:
        metrics = filter(self._is_gated, self._metrics.values())
        return [metric for metric in metrics if metric.status(self._deterministic) == status]

    def _metrics_that_are(self, status: MetricStatus) -> str:
        return ", ".join(metric.name for metric in self._gated_metrics(status))

    def _metric_changes(self, decision: Decision) -> tuple[MetricChange, ...]:
        changes = []
        for metric in self._metrics.values():
            status = metric.status(self._deterministic)
            if status in ("worse", "undecided") and not self._is_gated(metric):
                is_fixed = decision.change == "improved" or not self.candidate.tally.hits
                status = "cost_of_correctness" if is_fixed and status == "worse" else "not_gated"
            elif status == "better" and self.candidate.is_wrong:
                status = "not_gated"
            change = metric.change(status)
            if change and (change.ratio != 1 or not self._case.is_static):
                changes.append(change)
        return tuple(changes)

    def _example(self) -> Example | None:
        candidate = self.candidate
        if candidate.last_uncounted and candidate.cannot_run and not candidate.only_skips:
            return Example(candidate.last_uncounted.message)
        commonest = [signature for signature, _ in candidate.signatures.most_common()]
        ranked = sorted(commonest, key=lambda signature: signature in self.baseline.signatures)
        return candidate.examples[ranked[0]] if ranked else None

    def _notes(self, decision: Decision) -> tuple[str, ...]:
        notes = []
        for key, known in self.baseline.findings.items():
            before, after = (
                sum(each.places for each in found) for found in (known, self.candidate.findings.get(key, []))
            )
            if after > before:
                notes.append(f"a known finding is in {after} places, up from {before}: {known[0].summary}")
        if decision.kind is Kind.KNOWN and not self._deterministic:
            own = [each for each in self.candidate.signatures.most_common() if each[0] not in self.baseline.signatures]
            if own:
                signature, hits = own[0]
                notes.append(f"{hits:,} of the candidate's hits had a signature that the baseline lacks: {signature}")
        for name, side in (("baseline", self.baseline), ("candidate", self.candidate)):
            if (errors := side.tally.outcomes[Outcome.ERROR]) and side.last_error not in decision.reason:
                notes.append(f"{errors:,} of the {name}'s attempts ended in an error: {side.last_error}")
        excused = [each for each in self._metrics.values() if not self._is_gated(each)]
        if worse := ", ".join(each.name for each in excused if each.status(self._deterministic) == "worse"):
            notes.append(f"{worse} got worse, which does not count, as the baseline computes wrong answers")
        lost = self.baseline.metric_names - self.candidate.metric_names
        if lost and self.candidate.attempts and not self._case.is_static:
            notes.append(f"the candidate no longer reports {', '.join(sorted(lost))}")
        if self._test and all(
            side.tally.outcomes.keys() == {Outcome.CRASH} for side in (self.baseline, self.candidate)
        ):
            notes.append("it always crashes on both sides, so any tests that come after it were not compared")
        if self._declared_deterministic and not self._deterministic:
            notes.append("it is marked deterministic, but its results vary, so it was compared by its rates")
        return tuple(notes)
