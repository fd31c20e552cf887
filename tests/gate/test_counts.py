import pytest
from scipy import stats

from regress.errors import InputError
from regress.gate.counts import compare_counts, parse_count
from regress.gate.summary import GateOptions


def change(baseline, candidate):
    return compare_counts(baseline, candidate, GateOptions()).change


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected"),
    [
        ((11, 20), (0, 20), "improved"),
        ((0, 20), (11, 20), "regressed"),
        ((0, 3), (1, 3), "inconclusive"),
        ((0, 20), (0, 20), "inconclusive"),
        ((0, 100), (0, 100), "unchanged"),
        ((200, 1000), (410, 2000), "unchanged"),
        ((10**9, 10**10), (10**9, 10**10), "unchanged"),
    ],
)
def test_known_answers(baseline, candidate, expected):
    assert change(baseline, candidate) == expected


@pytest.mark.parametrize("runs", [10, 40, 80])
def test_both_errors_stay_under_five_percent(runs):
    changes = {(a, b): change((a, runs), (b, runs)) for a in range(runs + 1) for b in range(runs + 1)}

    def chance(wrong, before, after):
        first, second = (stats.binom.pmf(range(runs + 1), runs, rate) for rate in (before, after))
        return sum(first[a] * second[b] for (a, b), said in changes.items() if said in wrong)

    for rate in (0, 0.02, 0.1, 0.45, 0.9):
        assert chance({"regressed"}, rate, rate) <= 0.05
        assert chance({"unchanged", "improved"}, rate, rate + 0.1) <= 0.05


def test_a_small_rise_that_is_shown_is_also_said_to_be_below_the_tolerance():
    row = compare_counts((1000, 10_000), (1200, 10_000), GateOptions())
    assert (row.change, row.excluded_rise) == ("regressed", 0.1)
    assert compare_counts((0, 20), (11, 20), GateOptions()).excluded_rise is None


def test_the_runs_still_needed_do_settle_it():
    more = compare_counts((0, 20), (0, 20), GateOptions()).runs_needed
    assert [change((0, 20 + n), (0, 20 + n)) for n in (more - 1, more)] == ["inconclusive", "unchanged"]


@pytest.mark.parametrize("text", ["11", "20/11", "0/0", "-1/3", "1.5/3", "a/b", "1/" + "9" * 5000])
def test_what_is_no_count_is_refused(text):
    with pytest.raises(InputError, match="--counts"):
        parse_count(text)
