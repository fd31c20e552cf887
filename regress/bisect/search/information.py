"""How much a batch of runs at a point is expected to tell about the culprit."""

from functools import cache

import numpy as np

from regress.bisect.search.posterior import LOG_HIT, LOG_PASS, Floats, Posterior

# The batch sizes that are compared. The largest suits a rate of 0.1% where a build costs thousands of runs.
BATCHES = np.array([1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096])
BINS = 16  # A large batch's counts of hits are grouped, which loses little and keeps planning cheap.
NEGLIGIBLE = 1e-9  # A segment this unlikely cannot sway the choice.


@cache
def _outcomes() -> tuple[Floats, list[int]]:
    """The chance of each outcome of each batch at each rate, and the column where each batch starts."""
    tables = []
    for runs in BATCHES:
        hits = np.arange(runs + 1)
        log_factorials = np.concatenate(([0], np.log(hits[1:]).cumsum()))
        ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
        chances = np.exp(ways + np.outer(LOG_HIT, hits) + np.outer(LOG_PASS, runs - hits))
        # The bins are evenly spaced on the arcsine scale, where a count's noise is constant. Small counts are exact.
        starts = np.ceil(runs * np.sin(np.linspace(0, np.pi / 2, BINS)) ** 2).astype(int)
        starts = np.unique(np.minimum([*starts, 1, 2, 4], runs))
        tables.append(np.add.reduceat(chances, starts, axis=1))
    columns = np.cumsum([0] + [table.shape[1] for table in tables[:-1]])
    return np.maximum(np.hstack(tables), 1e-30), list(columns)


def _entropies(chances: Floats) -> Floats:
    return -np.add.reduceat(chances * np.log2(chances), _outcomes()[1], axis=1)


def expected_bits(posterior: Posterior, points: list[int]) -> Floats:
    """The mutual information of a batch's hits and the culprit: a row for each point, a column for each batch."""
    live = posterior.masses > NEGLIGIBLE
    masses = posterior.masses[live]
    changed = np.clip((posterior.scale[points][:, None] - posterior.places[:-1][live]) / posterior.widths[live], 0, 1)
    weights = np.hstack([masses * changed, masses * (1 - changed), np.full((len(points), 1), posterior.no_change)])
    weights /= weights.sum(axis=1, keepdims=True)
    predictions = np.vstack([posterior.after[live], posterior.before[live], posterior.steady]) @ _outcomes()[0]
    return np.asarray(_entropies(weights @ predictions) - weights @ _entropies(predictions))
