"""The ruling on one test, from its pairs."""

from regress.errors import ExitCode
from regress.flaky.intervals import clean_runs_to_exclude, percent
from regress.flaky.paired import pairs_to_exclude
from regress.gate.evidence import METRIC_SHARE, Evidence, share_of
from regress.gate.metrics import MetricComparison, rule_for
from regress.gate.side import Side, Sighting
from regress.gate.summary import (
    Example,
    Kind,
    MetricChange,
    MetricStatus,
    Row,
    Ruling,
    Terms,
    accepted,
    points,
    regressed,
    undecided,
)
from regress.model import Job, Outcome, StaticCheck

CONFIRMING_PAIRS = 2  # A deterministic difference must show this many times.
# Pairs in a row that tell nothing, before a test is given up: where it has never run, and where it can.
SHORT_PATIENCE, LONG_PATIENCE = 5, 30


class Comparison:
    def __init__(self, jobs: tuple[Job, Job], test: str, terms: Terms, alpha: float, *, deterministic: bool) -> None:
        case = jobs[1].request.case
        # An error from the simulator or a static check shows a limit of regress, and not a fault of the code.
        self.baseline, self.candidate = (Side(errors_are_its_own=not (job.simulated or case.is_static)) for job in jobs)
        self.candidate_settled = jobs[1].settled is not None  # Known without running, so it needs no confirming.
        self._case, self._test, self._terms, self._alpha = case, test, terms, alpha
        self._evidence = Evidence(terms.tolerance, alpha)
        self._metrics: dict[str, MetricComparison] = {}
        self._declared_deterministic = self._deterministic = deterministic
        self._first: object = None
        self._repeats = 0
        self._fruitless = 0

    def add(self, baseline: Sighting, candidate: Sighting) -> None:
        if not self._evidence.add(baseline, candidate):
            self._fruitless += 1
            return
        self._fruitless = 0
        if self._deterministic:
            seen = [(side.share, side.signatures) for side in (baseline, candidate)]
            self._first = self._first or seen
            self._deterministic = seen == self._first
            self._repeats += 1
        for name in sorted(baseline.metrics.keys() & candidate.metrics.keys()):
            if name not in self._metrics:
                rule = rule_for(self._case, name, self._terms.metric_threshold)
                alpha = self._alpha * METRIC_SHARE * share_of(len(self._metrics) + 1)
                self._metrics[name] = MetricComparison(name, rule, alpha, self._terms.tolerance)
            self._metrics[name].add(baseline.metrics[name], candidate.metrics[name])

    @property
    def is_blocked(self) -> bool:
        """Whether it was given up because the program keeps ending before this test."""
        ruling = self.ruling()
        is_given_up = ruling is not None and ruling.kind is Kind.UNDECIDED
        return is_given_up and bool(self.baseline.unreached or self.candidate.unreached)

    def ruling(self, *, final: bool = False) -> Ruling | None:
        """None while more pairs are wanted. `final`: there will be no more, so take what has been shown."""
        out_of_patience = self._fruitless >= self._patience()
        final = final or out_of_patience
        if not (self.baseline.attempts and self.candidate.attempts):
            ruling = self._on_absence(final)
        else:
            ruling = self._on_deterministic() if self._deterministic else self._on_rates(final)
            if self._metrics and (final or ruling):
                ruling = self._with_metrics(ruling)
        return ruling or (self._given_up() if out_of_patience else None)

    def row(self) -> Row:
        ruling = self.ruling(final=True)
        needed = None if ruling else self._pairs_needed()
        ruling = ruling or self._cut_short()
        is_accepted = ruling.exit_code is ExitCode.OK
        before, after = self.baseline.findings, self.candidate.findings
        only_metrics_stand = self._evidence.rise_excluded and ruling.kind in (Kind.METRIC, Kind.UNDECIDED)
        is_excluded = (is_accepted or only_metrics_stand) and not self._deterministic
        both_ran = self.baseline.attempts and self.candidate.attempts
        fully_seen = both_ran and not self.candidate.unknown
        return Row(
            case=self._case.id,
            test=self._test,
            ruling=ruling,
            baseline=self.baseline.summary(),
            candidate=self.candidate.summary(),
            suspect=is_accepted and self.candidate.tally.hits > 0 and not self.baseline.tally.hits,
            excluded_rise=self._terms.tolerance if is_excluded else None,
            runs_needed=needed,
            deterministic=self._deterministic,
            metrics=self._metric_changes(ruling),
            new_findings=tuple(after[key][0] for key in after if both_ran and key not in before),
            fixed_findings=tuple(before[key][0] for key in before if fully_seen and key not in after),
            example=self._example(),
            notes=self._notes(ruling),
        )

    def _on_absence(self, final: bool) -> Ruling | None:
        """One side, or both, has not run it."""
        baseline, candidate = self.baseline, self.candidate
        if candidate.does_not_build:
            if baseline.is_withheld and not baseline.own_errors:
                return undecided(f"the baseline {baseline.excuse()}; the candidate {candidate.excuse()}")
            confirmed = self.candidate_settled or candidate.tally.outcomes.total() >= CONFIRMING_PAIRS
            return regressed(Kind.NO_LONGER_BUILDS, f"the candidate {candidate.excuse()}") if confirmed else None
        if baseline.attempts and candidate.is_withheld:
            repeated = self._evidence.dropped >= CONFIRMING_PAIRS and (final or self._deterministic)
            if self.candidate_settled or repeated or self._evidence.stopped_running:
                return self._stopped_running(f"the baseline runs it; the candidate {candidate.excuse()}")
        if candidate.attempts and baseline.is_withheld:
            return self._on_candidate_alone(final)
        return None

    def _on_candidate_alone(self, final: bool) -> Ruling | None:
        excuse = self.baseline.excuse()
        if self.candidate.tally.hits:
            certain = final or self._deterministic or self.candidate_settled
            if not certain and self.candidate.attempts < SHORT_PATIENCE:  # The baseline may skip only at times.
                return None
            return undecided(f"the candidate hits, with nothing to compare it to: the baseline {excuse}")
        if not self._deterministic and self._clean_runs_short():
            return None
        if self.baseline.does_not_build:
            return accepted("improved", Kind.FIXED, f"the candidate builds and passes; the baseline {excuse}")
        if self.baseline.own_errors:
            return accepted("improved", Kind.FIXED, f"the candidate runs and passes; the baseline {excuse}")
        return accepted("unchanged", Kind.UNCHANGED, f"the candidate passes; the baseline {excuse}")

    def _on_deterministic(self) -> Ruling | None:
        baseline, candidate = self.baseline, self.candidate
        before, after = (set(side.findings or side.signatures) for side in (baseline, candidate))
        rise = candidate.tally.hits / candidate.tally.runs - baseline.tally.hits / baseline.tally.runs
        if candidate.unknown and after <= before:
            return undecided(f"beside its known findings, the candidate is unknown: {candidate.unknown[0]}")
        if before == after and not rise:
            if self.candidate_settled and candidate.tally.outcomes[Outcome.FAIL]:
                return undecided("neither side has a steady output, so their rates are unknown; give it a reference")
            if after:
                return accepted("unchanged", Kind.KNOWN, "both sides fail in the same way")
            return accepted("unchanged", Kind.UNCHANGED, "both sides pass, and one attempt settles it")
        if self._repeats < CONFIRMING_PAIRS:
            return None
        if new := sorted(after - before):
            if candidate.findings:
                return regressed(Kind.NEW_FINDING, f"the candidate has {_findings(len(new))} of its own")
            return self._new_signature(new[0]) if before else self._more_hits()
        if rise > 0:
            return self._more_hits()
        if after:
            return accepted("improved", Kind.KNOWN, "the candidate mends some of the baseline's faults, not all")
        if baseline.findings:
            return accepted("improved", Kind.FIXED, f"the candidate mends the baseline's {_findings(len(before))}")
        return accepted("improved", Kind.FIXED, "the baseline fails, and the candidate passes")

    def _on_rates(self, final: bool) -> Ruling | None:
        evidence, before, after = self._evidence, self.baseline.tally.hits, self.candidate.tally.hits
        if evidence.worse:
            return self._more_hits()
        if evidence.new_signature is not None:
            return self._new_signature(evidence.new_signature) if before else self._more_hits()
        if evidence.stopped_running:
            return self._stopped_running(f"at times the candidate {self.candidate.excuse()}")
        if not evidence.rise_excluded:
            return None
        if not final and self._may_be_fixed():
            return None
        if evidence.better:
            if after:
                return accepted("improved", Kind.KNOWN, "the candidate hits less often, but still hits")
            reason = "only the baseline hits, too often for chance"
            if not self._clean_runs_short():
                rate = percent(self._terms.tolerance)
                reason += f"; the candidate's clean runs exclude a rate of {rate}, one-sided"
            return accepted("improved", Kind.FIXED, reason)
        excluded = f"a rise of {points(self._terms.tolerance)} is excluded"
        if before:
            where = "it hits on both sides" if after else "only the baseline hit, too seldom to show a fix"
            return accepted("unchanged", Kind.KNOWN, f"{where}; {excluded}")
        return accepted("unchanged", Kind.UNCHANGED, f"{'only the candidate hit' if after else 'no hits'}; {excluded}")

    def _may_be_fixed(self) -> bool:
        """That is worth more runs, though the gate does not hang on it."""
        if self.candidate.tally.hits or not self.baseline.tally.hits:
            return self._evidence.looks_better and not self._evidence.better
        return not self._evidence.better or self._clean_runs_short() > 0

    def _with_metrics(self, ruling: Ruling | None) -> Ruling | None:
        """A rare hit on the candidate alone excuses no slowdown."""
        if ruling and ruling.exit_code is not ExitCode.OK:
            return ruling
        if worse := self._metrics_that_are("worse"):
            return regressed(Kind.METRIC, f"worse by more than the threshold: {worse}")
        if ruling is None or self._metrics_that_are("undecided"):
            return None
        if not self._has_hits() and (better := self._metrics_that_are("better")):
            return accepted("improved", Kind.METRIC, f"better by more than the threshold: {better}; {ruling.reason}")
        return ruling

    def _stopped_running(self, reason: str) -> Ruling:
        return regressed(Kind.NO_LONGER_RUNS if self.candidate.own_errors else Kind.NEWLY_SKIPPED, reason)

    def _more_hits(self) -> Ruling:
        if self.baseline.tally.hits:
            return regressed(Kind.FLAKIER, "the candidate hits more often than the baseline")
        return regressed(Kind.NEWLY_FAILING, "only the candidate hits")

    def _new_signature(self, signature: str) -> Ruling:
        return regressed(Kind.NEW_SIGNATURE, f"a known failure has a new signature: {signature}")

    def _given_up(self) -> Ruling:
        sides = {"baseline": self.baseline, "candidate": self.candidate}
        stuck = {name: side for name, side in sides.items() if not side.attempts} or {
            name: side for name, side in sides.items() if side.obstacle or side.unreached or side.left_out
        }
        excuses = {name: side.excuse() for name, side in stuck.items()}
        if len(excuses) > len(set(excuses.values())):
            reason = f"each side {excuses['baseline']}"
        else:
            reason = "; ".join(f"the {name} {excuse}" for name, excuse in excuses.items())
        if all(
            side.is_withheld and not side.does_not_build and not side.tally.outcomes[Outcome.ERROR]
            for side in sides.values()
        ):
            return undecided(reason, exit_code=None)
        broken = any(side.obstacle and side.obstacle.machine_fault for side in stuck.values())
        return undecided(reason, ExitCode.BROKEN if broken else ExitCode.NO_ANSWER)

    def _cut_short(self) -> Ruling:
        if self._fruitless and not self._evidence.pairs:
            return self._given_up()
        if not (self.baseline.attempts or self.candidate.attempts):
            return undecided("it was not run")
        if metrics := self._metrics_that_are("undecided"):
            return undecided(f"a change in {metrics} beyond the threshold is neither shown nor excluded")
        if self._deterministic:
            return undecided("the sides differ, but that is not confirmed")
        return undecided(f"a rise of {points(self._terms.tolerance)} is neither shown nor excluded")

    def _pairs_needed(self) -> int | None:
        evidence = self._evidence
        if not evidence.pairs and self._fruitless:
            return None
        needs = [metric.pairs_needed() for metric in self._gated_metrics("undecided")]
        if self._deterministic:
            needs.append(1)
        elif not evidence.pairs:
            needs.append(
                self._clean_runs_short() if self.baseline.is_withheld else pairs_to_exclude(self._terms.tolerance)
            )
        elif not evidence.rise_excluded:
            needs.append(evidence.pairs_needed())
        return None if None in needs else max(filter(None, needs), default=None)

    def _patience(self) -> int:
        sides = (self.baseline, self.candidate)
        if self._deterministic:
            return 1 if all(side.is_withheld and not side.own_errors for side in sides) else CONFIRMING_PAIRS
        can_run = self._evidence.pairs or any(side.unreached for side in sides)
        return LONG_PATIENCE if can_run else SHORT_PATIENCE

    def _clean_runs_short(self) -> int:
        return max(0, clean_runs_to_exclude(self._terms.tolerance) - self.candidate.attempts)

    def _has_hits(self) -> bool:
        return bool(self.baseline.tally.hits or self.candidate.tally.hits)

    def _is_gated(self, metric: MetricComparison) -> bool:
        """Speed is not gated against a baseline that computes wrong answers. An error norm always is."""
        return metric.rule.is_error_norm or not self.baseline.is_wrong

    def _gated_metrics(self, status: MetricStatus) -> list[MetricComparison]:
        metrics = filter(self._is_gated, self._metrics.values())
        return [metric for metric in metrics if metric.status(self._deterministic) == status]

    def _metrics_that_are(self, status: MetricStatus) -> str:
        return ", ".join(metric.name for metric in self._gated_metrics(status))

    def _metric_changes(self, ruling: Ruling) -> tuple[MetricChange, ...]:
        changes = []
        for metric in self._metrics.values():
            status = metric.status(self._deterministic)
            if status in ("worse", "undecided") and not self._is_gated(metric):
                mended = ruling.change == "improved" or not self.candidate.tally.hits
                status = "cost_of_correctness" if mended and status == "worse" else "not_gated"
            elif status == "better" and self.candidate.is_wrong:
                status = "not_gated"
            change = metric.change(status)
            if change and (change.ratio != 1 or not isinstance(self._case.body, StaticCheck)):
                changes.append(change)
        return tuple(changes)

    def _example(self) -> Example | None:
        candidate = self.candidate
        if candidate.does_not_build and candidate.obstacle:
            return Example(candidate.obstacle.message, 0)
        ranked = sorted(candidate.signatures, key=lambda s: (s in self.baseline.signatures, -candidate.signatures[s]))
        return candidate.examples[ranked[0]] if ranked else None

    def _notes(self, ruling: Ruling) -> tuple[str, ...]:
        notes = [
            f"a known finding is in {len(places)} places, up from {len(known)}: {places[0]['summary']}"
            for key, known in self.baseline.findings.items()
            if len(places := self.candidate.findings.get(key, [])) > len(known)
        ]
        if ruling.kind is Kind.KNOWN and not self._deterministic:
            own = [each for each in self.candidate.signatures.most_common() if each[0] not in self.baseline.signatures]
            if own:
                signature, hits = own[0]
                notes.append(f"{hits:,} of the candidate's hits had a signature that the baseline lacks: {signature}")
        for name, side in (("baseline", self.baseline), ("candidate", self.candidate)):
            if (errors := side.tally.outcomes[Outcome.ERROR]) and side.last_error not in ruling.reason:
                notes.append(f"{errors:,} of the {name}'s attempts ended in an error: {side.last_error}")
        excused = [each for each in self._metrics.values() if not self._is_gated(each)]
        if worse := ", ".join(each.name for each in excused if each.status(self._deterministic) == "worse"):
            notes.append(f"worse by more than the threshold, which does not count against a wrong baseline: {worse}")
        lost = self.baseline.metric_names - self.candidate.metric_names
        if lost and self.candidate.attempts and not isinstance(self._case.body, StaticCheck):
            notes.append(f"the candidate no longer reports {', '.join(sorted(lost))}")
        if self._declared_deterministic and not self._deterministic:
            notes.append("it is marked deterministic, but its results vary, so it was compared by its rates")
        return tuple(notes)


def _findings(count: int) -> str:
    return "1 finding" if count == 1 else f"{count} findings"
