import math
import random
from pathlib import Path

import pytest
from scipy import special, stats

from regress.errors import InputError
from regress.flaky.intervals import clean_runs_to_exclude, describe, parse_rate, percent, rate_of

RACE_HITS = Path(__file__).parents[3] / "shared/samples/gpu-race-hits.txt"
COUNTS = [(k, n) for n in (1, 2, 3, 20, 299, 10**4, 10**6, 10**9) for k in {0, 1, n // 3, n // 2, n - 1, n}]


@pytest.mark.parametrize(("hits", "runs"), sorted(COUNTS))
def test_fixed_interval_matches_scipy(hits, runs):
    rate = rate_of(hits, runs, fixed=True)
    low = stats.beta.ppf(0.025, hits, runs - hits + 1) if hits else 0
    high = stats.beta.ppf(0.975, hits + 1, runs - hits) if hits < runs else 1
    assert (rate.low, rate.high) == pytest.approx((low, high), rel=1e-4)


@pytest.mark.parametrize(("hits", "runs"), sorted(COUNTS))
def test_anytime_interval_ends_where_the_evidence_reaches_twenty(hits, runs):
    rate = rate_of(hits, runs, fixed=False)
    assert rate.low <= hits / runs <= rate.high
    mixture = special.betaln(hits + 0.5, runs - hits + 0.5) - special.betaln(0.5, 0.5)
    for p in {rate.low, rate.high} - {0, 1}:
        if 1 - p > 1e-9:
            likelihood = hits * math.log(p) + (runs - hits) * math.log1p(-p)
            assert mixture - likelihood == pytest.approx(math.log(20), abs=1e-3)


@pytest.mark.parametrize(
    ("hits", "runs", "fixed", "text"),
    [
        (11, 20, True, "11/20 = 55% (32 to 77%)"),
        (0, 20, True, "0/20: the rate may still be 17%"),
        (0, 300, False, "0/300: the rate may still be 2.1%"),
        (10, 10, True, "10/10 = 100% (69 to 100%)"),
        (0, 0, True, "no runs"),
    ],
)
def test_known_answers(hits, runs, fixed, text):
    assert describe(rate_of(hits, runs, fixed=fixed)) == text


def test_no_runs_exclude_nothing():
    assert {(rate.low, rate.high) for rate in (rate_of(0, 0, fixed=f) for f in (True, False))} == {(0, 1)}


def test_clean_runs_that_exclude_a_rate():
    assert [clean_runs_to_exclude(rate) for rate in (0.1, 0.05, 0.01)] == [29, 59, 299]


def test_a_near_miss_never_reads_as_none_or_all():
    fractions = (0, 1e-6, 0.0999, 0.1, 0.9996, 1)
    assert [percent(each) for each in fractions] == ["0%", "0.0001%", "10%", "10%", "99.96%", "100%"]


def test_rates_are_percentages():
    assert parse_rate(" 0.5 % ") == 0.005


@pytest.mark.parametrize("text", ["10", "0.1", "", "%", "nan%", "0%", "100%", "-1%", "1%%", "1e-400%"])
def test_other_rates_are_refused(text):
    with pytest.raises(InputError, match="rate"):
        parse_rate(text)


def ever_loses(stream, truth):
    """The worst that any stopping rule can do: stop as soon as the interval is wrong."""
    hits = 0
    for runs, hit in enumerate(stream, 1):
        hits += hit
        rate = rate_of(hits, runs, fixed=False)
        if not rate.low <= truth <= rate.high:
            return True
    return False


@pytest.mark.parametrize("truth", [0.02, 0.5])
def test_anytime_interval_covers_under_the_worst_stopping_rule(truth):
    rng = random.Random(1)
    lost = sum(ever_loses((rng.random() < truth for _ in range(150)), truth) for _ in range(400))
    assert lost <= 0.05 * 400


@pytest.mark.parametrize("enough_hits", [1, 3, 60])
@pytest.mark.parametrize("truth", [0.01, 0.05, 0.1, 0.36, 0.9])
def test_fixed_interval_covers_when_stopping_at_a_count_of_hits(truth, enough_hits):
    limit = 59
    ends = [(enough_hits, n, stats.nbinom.pmf(n - enough_hits, enough_hits, truth)) for n in range(1, 60)]
    ends += [(k, limit, stats.binom.pmf(k, limit, truth)) for k in range(enough_hits)]
    rates = [(rate_of(hits, runs, fixed=True), chance) for hits, runs, chance in ends if chance]
    assert sum(chance for rate, chance in rates if rate.low <= truth <= rate.high) >= 0.95


@pytest.mark.skipif(not RACE_HITS.exists(), reason="needs the recorded race")
def test_anytime_interval_covers_a_real_race():
    text = "".join(line for line in RACE_HITS.read_text().splitlines() if not line.startswith("#"))
    hits = [digit == "1" for digit in text]
    streams = [hits[start : start + 100] for start in range(0, len(hits), 100)]
    assert sum(ever_loses(stream, sum(hits) / len(hits)) for stream in streams) <= 0.05 * len(streams)
