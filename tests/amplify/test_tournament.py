import random

from regress.amplify.tournament import Tournament
from regress.model import Outcome, Result
from tests.gate.simulation import drive


def race(cases, seed=0, max_runs=200, slots=1, **keys):
    """Each case is a hit rate, or any other source, and the seconds that an attempt takes."""
    jobs = {(f"case{index}", "cc"): case for index, case in enumerate(cases)}
    policy = Tournament(list(jobs), max_runs, **keys)
    sources = {job: source for job, (source, _) in jobs.items()}
    steps = drive(policy, sources, random.Random(seed), slots, seconds=lambda job: jobs[job][1])
    return policy.scores(), steps


def test_the_best_of_many_wins_at_a_fraction_of_the_cost_of_running_all():
    cases = [(0.0, 1)] * 12 + [(0.05, 1)] * 6 + [(0.15, 1), (0.5, 1)]
    races = [race(cases, seed, slots=4) for seed in range(100)]
    assert sum(scores[0].case == "case19" for scores, _ in races) >= 95
    assert sum(len(steps) for _, steps in races) / 100 < 0.1 * 200 * len(cases)


def test_it_is_hits_per_second_that_count_and_not_the_rate():
    winners = [race([(1.0, 20.0), (0.3, 1.0)], seed)[0][0].case for seed in range(50)]
    assert winners.count("case1") >= 48


def test_a_rare_race_is_not_dropped_before_anything_has_hit():
    winners = [race([(0.0, 1)] * 7 + [(0.03, 1)], seed)[0][0].case for seed in range(50)]
    assert winners.count("case7") >= 48


def test_with_no_hits_every_case_runs_to_the_limit():
    scores, _ = race([(0.0, 1), (0.0, 7)], max_runs=50)
    assert [(each.hits, each.runs) for each in scores] == [(0, 50), (0, 50)]


def test_trials_counted_inside_a_program_are_what_is_raced():
    def counting(hits):
        return lambda rng: Result(Outcome.FAIL, k_of_n=(hits, 100))

    assert race([(counting(5), 1.0), (counting(90), 1.2)])[0][0].case == "case1"


def test_a_case_that_cannot_run_leaves_after_the_first_round():
    scores, _ = race([(lambda rng: Result(Outcome.ERROR, message="no GPU\nat all"), 1), (0.1, 1)])
    assert (scores[1].asked, scores[1].dropped_after, scores[1].obstacle) == (4, 1, "error: no GPU")
