"""The shortest conditions on params that separate the cases that hit from those that pass."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from regress.model import Param, Record

MAX_PARAMS_IN_CONDITION = 4  # Past either limit, conditions explain no more than a list of the cases.
MAX_CONDITIONS = 4

Params = Mapping[str, Param]
_Row = dict[str, str]
_Condition = dict[str, frozenset[str]]  # Each param's allowed values.


class Explanation(Record):
    """The cases with one signature. Each meets one of the `conditions`, and no passing case meets any."""

    signature: str
    cases: int
    conditions: tuple[str, ...]  # Empty where no short condition separates them.


def explain(cases: Iterable[tuple[Params, str | None]]) -> list[Explanation]:
    """Takes each case's params and its commonest signature, or None if it passed. The largest group comes first.

    The cases must have run, and must come from one `[[cases]]` table, so that they share their params.
    """
    by_signature: dict[str | None, list[_Row]] = defaultdict(list)
    values: dict[str, dict[str, Param]] = defaultdict(dict)
    for params, signature in cases:
        by_signature[signature].append({name: _spell(value) for name, value in params.items()})
        for name, value in params.items():
            values[name][_spell(value)] = value
    names = [name for name in values if len(values[name]) > 1]
    passing = by_signature.get(None, [])
    explanations = [
        Explanation(signature, len(failing), _in_words(_separate(failing, passing, names), values))
        for signature, failing in by_signature.items()
        if signature is not None
    ]
    return sorted(explanations, key=lambda explanation: -explanation.cases)


def _spell(value: Param) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _separate(failing: list[_Row], passing: list[_Row], names: Sequence[str]) -> list[_Condition]:
    """Covers the failing cases with the shortest conditions first, and among those the widest."""
    if not passing:
        return []
    chosen: list[tuple[_Condition, set[int]]] = []
    left = set(range(len(failing)))
    for length in range(1, MAX_PARAMS_IN_CONDITION + 1):
        candidates = _safe_conditions(failing, passing, names, length) if left else []
        while candidates := [each for each in candidates if each[1] & left]:
            chosen.append(max(candidates, key=lambda each: (len(each[1] & left), len(each[1]))))
            left -= chosen[-1][1]
    if left:
        return []
    for each in sorted(chosen, key=lambda each: len(each[1])):
        if each[1] <= set().union(*(other[1] for other in chosen if other is not each)):
            chosen.remove(each)
    conditions = _merged([condition for condition, _ in chosen], names)
    only_lists_cases = len(conditions) == len(failing) > 1 and min(map(len, conditions)) > 1
    return [] if only_lists_cases or len(conditions) > MAX_CONDITIONS else conditions


def _safe_conditions(
    failing: list[_Row], passing: list[_Row], names: Sequence[str], length: int
) -> list[tuple[_Condition, set[int]]]:
    """Each condition on that many params that no passing case meets, with the failing cases that do."""
    safe = []
    for chosen in combinations(names, length):
        passed = {tuple(map(row.get, chosen)) for row in passing}
        groups = defaultdict(set)
        for index, row in enumerate(failing):
            key = tuple(map(row.get, chosen))
            if key not in passed and None not in key:
                groups[key].add(index)
        for covered in groups.values():
            row = failing[min(covered)]
            safe.append(({name: frozenset([row[name]]) for name in chosen}, covered))
    return safe


def _merged(conditions: list[_Condition], names: Sequence[str]) -> list[_Condition]:
    """Joins conditions that differ in the value of one param."""
    for name in names:
        joined: dict[object, _Condition] = {}
        for condition in conditions:
            rest = frozenset(item for item in condition.items() if item[0] != name)
            first = joined.setdefault((name in condition, rest), condition)
            if name in condition:
                first[name] |= condition[name]
        conditions = list(joined.values())
    return conditions


def _in_words(conditions: list[_Condition], values: Mapping[str, Mapping[str, Param]]) -> tuple[str, ...]:
    """A param that more of the conditions share comes first, so that they read side by side."""

    def rank(name: str) -> int:
        return -sum(name in condition for condition in conditions)

    return tuple(
        " and ".join(_clause(name, condition[name], values[name]) for name in sorted(condition, key=rank))
        for condition in conditions
    )


def _clause(name: str, allowed: frozenset[str], values: Mapping[str, Param]) -> str:
    listed = [text for text in values if text in allowed]
    if len(listed) == 1:
        return f"{name} = {listed[0]}"
    if not any(isinstance(value, str) for value in values.values()):
        rising = sorted(values, key=float)
        if allowed == set(rising[-len(allowed) :]):
            return f"{name} >= {rising[-len(allowed)]}"
        if allowed == set(rising[: len(allowed)]):
            return f"{name} <= {rising[len(allowed) - 1]}"
    return f"{name} in ({', '.join(listed)})"
