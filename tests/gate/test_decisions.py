import itertools
import random

import pytest
from msgspec import to_builtins

from regress.gate.follow_up import round_tolerance
from regress.gate.policy import GatePolicy
from regress.gate.summary import BASELINE, CANDIDATE, GateOptions
from regress.isa.findings import Finding
from regress.model import Command, Kernel, Metric, Outcome, Result, StaticCheck
from tests.gate.simulation import FAIL, PASS, Polluted, drive, gate, job

CRASH = Result(Outcome.CRASH, signature="crash: signal 11")
SKIP = Result(Outcome.SKIP, message="no fp4")
NO_BUILD = Result(Outcome.BUILD_ERROR, message="unknown builtin")
ERROR = Result(Outcome.ERROR, message="no kernel image is available")
LOST = Result(Outcome.ERROR, message="the device is gone", machine_fault=True)


def always(result):
    return lambda rng: result


def sometimes(rate, result, otherwise=PASS):
    return lambda rng: result if rng.random() < rate else otherwise


def in_turn(*results):
    cycle = itertools.cycle(results)
    return lambda rng: next(cycle)


def first(result, then=PASS):
    stream = itertools.chain([result], itertools.repeat(then))
    return lambda rng: next(stream)


def one(baseline, candidate, **keys):
    summary, steps = gate([(baseline, candidate)], **keys)
    (row,) = summary.results
    return row, summary, steps


@pytest.mark.parametrize(
    ("baseline", "candidate", "change", "kind", "code"),
    [
        (0, 0, "unchanged", "unchanged", 0),
        (0, 0.5, "regressed", "newly_failing", 1),
        (0.3, 0.9, "regressed", "flakier", 1),
        (0.2, 0.2, "unchanged", "known", 0),
        (1, 1, "unchanged", "known", 0),
        (0.5, 0, "improved", "fixed", 0),
        (0.9, 0.3, "improved", "known", 0),
        (1, always(CRASH), "regressed", "new_signature", 1),
        (1, sometimes(0.2, CRASH, FAIL), "regressed", "new_signature", 1),
        (1, sometimes(0.2, CRASH), "regressed", "new_signature", 1),
        (0, NO_BUILD, "regressed", "no_longer_builds", 1),
        (1, NO_BUILD, "regressed", "no_longer_builds", 1),
        (0, always(NO_BUILD), "regressed", "no_longer_builds", 1),
        (0, SKIP, "regressed", "newly_skipped", 1),
        (1, always(SKIP), "regressed", "newly_skipped", 1),
        (0, sometimes(0.3, SKIP), "regressed", "newly_skipped", 1),
        (sometimes(0.3, SKIP), sometimes(0.3, SKIP), "unchanged", "unchanged", 0),
        (NO_BUILD, 0, "improved", "fixed", 0),
        (NO_BUILD, 0.5, "inconclusive", "undecided", 3),
        (NO_BUILD, NO_BUILD, "inconclusive", "undecided", 3),
        (NO_BUILD, SKIP, "inconclusive", "undecided", 3),
        (SKIP, 0, "unchanged", "unchanged", 0),
        (SKIP, SKIP, "inconclusive", "undecided", 3),
        (0, always(ERROR), "regressed", "no_longer_runs", 1),
        (0, ERROR, "regressed", "no_longer_runs", 1),
        (always(ERROR), 0, "improved", "fixed", 0),
        (always(ERROR), always(ERROR), "inconclusive", "undecided", 3),
        (0, always(LOST), "inconclusive", "undecided", 4),
        (0, LOST, "inconclusive", "undecided", 4),
        (0, sometimes(0.2, LOST), "unchanged", "unchanged", 0),
        (0, first(PASS, then=LOST), "inconclusive", "undecided", 4),
        (0, sometimes(0.2, ERROR), "regressed", "no_longer_runs", 1),
        (sometimes(0.2, ERROR), sometimes(0.2, ERROR), "unchanged", "unchanged", 0),
        (FAIL, CRASH, "regressed", "new_signature", 1),
        (FAIL, FAIL, "inconclusive", "undecided", 3),  # Calibration found no steady output on either side.
    ],
)
def test_each_kind_of_change(baseline, candidate, change, kind, code):
    row, summary, _ = one(baseline, candidate, seed=1)
    assert (row.change, row.kind, summary.exit_code) == (change, kind, code)


@pytest.mark.parametrize("deterministic", [False, True])
def test_every_mix_of_results_ends_soon_with_a_reason(deterministic):
    results = [PASS, FAIL, SKIP, NO_BUILD, ERROR]
    sources = results[1:] + [always(result) for result in results]
    for baseline, candidate in itertools.product(sources, repeat=2):
        row, summary, steps = one(baseline, candidate, deterministic=deterministic, slots=3)
        assert len(steps) < 100
        assert row.reason
        assert summary.decision != "accept" or row.candidate.runs


def test_a_skip_on_both_sides_has_no_say_beside_a_pass():
    summary, _ = gate([(always(SKIP), always(SKIP)), (0, 0)])
    assert summary.decision == "accept"
    assert summary.results[0].reason == "the baseline, like the candidate, skips it: no fp4"


def test_pairs_run_together_in_either_order():
    _, _, steps = one(0, 0, slots=4)
    pairs = list(zip(steps[::2], steps[1::2], strict=True))
    assert [(a.number, b.number) for a, b in pairs] == [(n, n) for n in range(len(pairs))]
    assert {(a.job[1], b.job[1]) for a, b in pairs} == {(BASELINE, CANDIDATE), (CANDIDATE, BASELINE)}


def test_a_lone_hit_on_the_candidate_is_a_suspect():
    row, summary, _ = one(0, first(FAIL))
    assert (summary.decision, row.suspect, row.excluded_rise) == ("accept", True, 0.1)


def test_a_baseline_that_skips_at_first_is_still_compared():
    assert one(first(SKIP), 1)[0].kind == "newly_failing"


def test_a_hit_on_the_baseline_alone_is_followed_up_without_blocking():
    row, summary, _ = one(0.03, 0, seed=3)
    assert (row.kind, row.candidate.runs > 100) == ("fixed", True)
    row, summary, _ = one(first(FAIL), 0, options=GateOptions(max_runs=200))
    assert (summary.decision, row.kind, row.candidate.runs) == ("accept", "known", 200)


def test_a_fix_takes_enough_clean_runs_to_exclude_the_tolerance():
    assert one(1, 0)[0].candidate.runs == 29


def test_the_estimate_of_runs_needed_is_right_for_a_clean_case():
    whole, _, _ = one(0, 0)
    for cut in (one(0, 0, options=GateOptions(max_runs=10)), one(0, 0, budget=20), one(0, 0, budget=0)):
        row, summary, _ = cut
        assert (summary.decision, summary.exit_code) == ("inconclusive", 3)
        assert row.candidate.runs + row.runs_needed == whole.candidate.runs


@pytest.mark.parametrize(("baseline", "candidate", "pairs"), [(0, 0, 1), (1, 1, 1), (0, 1, 2), (1, 0, 2)])
def test_a_deterministic_case_runs_once_and_a_difference_is_confirmed(baseline, candidate, pairs):
    _, summary, steps = one(baseline, candidate, deterministic=True, slots=8)
    assert (len(steps), summary.decision) == (2 * pairs, "reject" if candidate > baseline else "accept")


def test_a_case_wrongly_marked_deterministic_is_compared_by_its_rates():
    row, summary, _ = one(0, first(FAIL), deterministic=True)
    assert (summary.decision, row.suspect) == ("accept", True)
    assert "its results vary" in row.notes[0]


def finding(key, rule="hazard"):
    return Finding(rule=rule, certainty="certain", address=None, message=key, kernel="k", key=key, summary=key)


def findings(*keys):
    evidence = {"findings": [to_builtins(finding(key)) for key in keys]}
    return always(Result(Outcome.FAIL, signature="fail: hazard", evidence=evidence))


def test_a_new_finding_is_not_hidden_by_a_known_one():
    static = {"body": StaticCheck(Kernel("k.hip"))}
    row, _, _ = one(findings("a", "b"), findings("a", "c"), **static)
    assert (row.kind, row.new_findings, row.fixed_findings) == (
        "new_finding",
        (finding("c"),),
        (finding("b"),),
    )
    assert one(findings("a"), findings("a"), **static)[0].kind == "known"
    assert one(findings("a"), 0, **static)[0].kind == "fixed"


def test_known_findings_do_not_vouch_for_what_the_candidate_leaves_unknown():
    evidence = {"findings": [to_builtins(finding("a"))], "unknown": ["a jump cannot be followed"]}
    partly_seen = always(Result(Outcome.FAIL, signature="fail: hazard", evidence=evidence))
    row, summary, _ = one(findings("a", "b"), partly_seen, body=StaticCheck(Kernel("k.hip")))
    assert (summary.decision, row.fixed_findings) == ("inconclusive", ())


def kinds(summary):
    return {row.test: row.kind for row in summary.results}


def test_each_inner_test_is_judged_in_runs_of_the_whole_program():
    summary, steps = gate([({"a": 0, "b": 0, "c": 0.3}, {"a": 0, "b": 0.6, "c": 0.3})])
    assert kinds(summary) == {"a": "unchanged", "b": "newly_failing", "c": "known"}
    assert list(dict.fromkeys(step.tests for step in steps)) == [()]


def test_progress_counts_inner_tests():
    policy = GatePolicy([(job("c", BASELINE), job("c", CANDIDATE))], GateOptions())
    sources = {("c", side): {"a": 0, "b": 0, "flaky": 0.5} for side in (BASELINE, CANDIDATE)}
    drive(policy, sources, random.Random(0), budget=100)
    assert policy.status() == "2 of 3 tests done"


def test_a_test_that_fails_only_after_another_is_rejected():
    decisions = [gate([(Polluted(0), Polluted(0.25))] + [(0, 0)] * 9, seed)[0].decision for seed in range(10)]
    assert decisions == ["reject"] * 10


def test_errors_are_reported_and_block_where_both_sides_give_them():
    row, _, _ = one(0, first(LOST))
    assert row.notes == ("1 of the candidate's attempts ended in an error: the device is gone",)
    assert gate([(always(ERROR), always(ERROR)), (0, 0)])[0].decision == "inconclusive"


def test_what_a_static_check_cannot_follow_is_no_regression():
    assert one(0, always(ERROR), body=StaticCheck(Kernel("k.hip")))[1].decision == "inconclusive"


@pytest.mark.parametrize("deterministic", [False, True])
def test_a_test_that_vanished_or_is_skipped_blocks(deterministic):
    sides = {"a": 0, "gone": 0, "off": 0}, {"a": 0, "off": always(SKIP), "new": 0}
    summary, _ = gate([sides], deterministic=deterministic)
    assert kinds(summary) == {
        "a": "unchanged",
        "gone": "newly_skipped",
        "off": "newly_skipped",
        "new": "unchanged",
    }


def test_tests_after_a_crash_are_reached_by_leaving_it_out():
    summary, steps = gate([({"a": 0, "b": 0, "c": 0}, {"a": always(CRASH), "b": 0, "c": 0.5})], slots=4)
    assert kinds(summary) == {"a": "newly_failing", "b": "unchanged", "c": "newly_failing"}
    assert list(dict.fromkeys(step.tests for step in steps)) == [(), ("b", "c")]
    assert summary.results[1].baseline.attempts <= sum(step.tests != () for step in steps) / 2
    assert "runs without a" in summary.results[1].notes[0]


def test_filtered_runs_do_not_clear_a_test_that_hit_in_the_whole_program():
    summary, _ = gate([({"polluter": always(CRASH), "victim": 0}, Polluted(1))])
    assert kinds(summary) == {"polluter": "fixed", "victim": "undecided"}


def test_a_crash_that_no_test_accounts_for_gets_a_row_of_its_own():
    passed = Result(Outcome.PASS, "a")
    summary, _ = gate([(always([passed]), sometimes(0.5, [passed, CRASH], [passed]))])
    assert kinds(summary) == {"a": "unchanged", "": "newly_failing"}


def counted(hits):
    return Result(Outcome.FAIL if hits else Outcome.PASS, k_of_n=(hits, 1000), signature="fail" * bool(hits))


def test_trials_inside_one_process_are_not_taken_as_independent():
    row, summary, _ = one(always(counted(0)), first(counted(500), then=counted(0)))
    assert (summary.decision, row.suspect, row.candidate.hits) == ("accept", True, 500)


def test_a_rise_counted_inside_every_process_is_caught():
    assert one(always(counted(10)), always(counted(40)))[0].kind == "flakier"


def measured(mean, hit_rate=0.0, name="tflops"):
    def attempt(rng):
        outcome = Outcome.FAIL if rng.random() < hit_rate else Outcome.PASS
        return Result(outcome, metrics={name: rng.gauss(mean, mean / 50)})

    return attempt


@pytest.mark.parametrize(
    ("baseline", "candidate", "change", "kind", "status"),
    [
        (measured(350), measured(300), "regressed", "metric", "worse"),
        (measured(350), measured(346), "unchanged", "unchanged", "within_threshold"),
        (measured(300), measured(350), "improved", "metric", "better"),
        (measured(350, hit_rate=0.5), measured(300), "improved", "fixed", "cost_of_correctness"),
        (measured(3, name="kernel_ms"), measured(4, name="kernel_ms"), "regressed", "metric", "worse"),
        (measured(3, name="items"), measured(9, name="items"), "unchanged", "unchanged", "not_gated"),
    ],
)
def test_metrics(baseline, candidate, change, kind, status):
    row, _, _ = one(baseline, candidate)
    assert (row.change, row.kind, row.metrics[0].status) == (change, kind, status)


def norm(value):
    return Result(Outcome.PASS, metrics={"norm_error_1": value})


@pytest.mark.parametrize(
    ("baseline", "candidate", "decision"),
    [
        (always(norm(0.0)), always(norm(0.0)), "accept"),
        (always(norm(0.0)), always(norm(2e-7)), "accept"),
        (always(norm(1e-4)), always(norm(2e-4)), "accept"),
        (always(norm(0.93)), always(norm(1e-7)), "accept"),
        (measured(1e-7, name="norm_error"), measured(1e-7, name="norm_error"), "accept"),
        (always(norm(0.0)), always(norm(0.93)), "reject"),
        (always(norm(1e-7)), always(norm(float("nan"))), "reject"),
        (always(norm(1e-7)), always(PASS), "reject"),
        (always(PASS), always(norm(1e-7)), "accept"),
        (always(norm(1e-7)), sometimes(0.25, norm(0.93), norm(1e-7)), "reject"),
        (first(FAIL, then=norm(1e-7)), always(norm(0.93)), "reject"),
    ],
)
def test_an_error_norm_is_held(baseline, candidate, decision):
    assert one(baseline, candidate)[1].decision == decision


def test_a_lone_hit_on_the_candidate_excuses_no_slowdown():
    slow = Result(Outcome.PASS, metrics={"tflops": 300.0})
    assert one(measured(350), first(FAIL, then=slow))[0].kind == "metric"


def test_a_broken_limit_is_no_wrong_result_and_excuses_no_other_measure():
    def over_limit(spills):
        evidence = {"findings": [to_builtins(finding("vgprs", "limit"))]}
        return always(Result(Outcome.FAIL, signature="fail: limit", evidence=evidence, metrics={"vgpr_spills": spills}))

    assert one(over_limit(0), over_limit(40), body=StaticCheck(Kernel("k.hip")))[1].decision == "reject"


def test_a_suite_sets_a_metrics_direction_and_threshold():
    body = Command("true", ".", metrics={"score": Metric(better="higher", threshold=0.25)})
    assert one(measured(10, name="score"), measured(8, name="score"), body=body)[1].decision == "accept"
    row, summary, _ = one(measured(10, name="score"), measured(5, name="score"), body=body)
    low, high = row.metrics[0].interval
    assert (summary.decision, low < 0.5 < high) == ("reject", True)


def test_one_slow_attempt_of_a_deterministic_case_does_not_reject():
    fast, slow = (Result(Outcome.PASS, metrics={"ms": ms}) for ms in (1.0, 2.0))
    assert one(always(fast), first(slow, then=fast), deterministic=True)[1].decision == "accept"
    assert one(always(fast), always(slow), deterministic=True)[1].decision == "reject"


def test_bursts_are_pointed_out():
    row, _, _ = one(in_turn(*[PASS] * 10, *[FAIL] * 10), 0.5, options=GateOptions(max_runs=200))
    assert "bursts" in row.baseline.warnings[0]


def test_a_follow_up_takes_a_round_tolerance_no_greater_than_the_rate():
    assert [round_tolerance(rate) for rate in (0.69, 0.07, 0.03, 0.0099)] == pytest.approx([0.1, 0.05, 0.02, 0.005])
