"""Which instruction of one kind may still be in effect when one of another kind runs."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from regress.isa.disassembly import Instruction
from regress.isa.flow.graph import Graph, Point

MAX_PATH_BLOCKS = 256  # A longer path is shown without its branches, which keeps the analysis linear.


class Reach(NamedTuple):
    start: Point | None  # None is the kernel's entry.
    end: Point
    path: tuple[Instruction, ...]  # The start, and the branches taken from there.


def reaching(
    graph: Graph,
    starts: Collection[Point],
    ends: Collection[Point],
    stops: Collection[Point] = (),
    from_entry: bool = False,
) -> Iterator[Reach]:
    """Each of `ends` that some path leads to from one of `starts`, with none of `stops` on the way.

    One instruction can be all three. It is then an end first, and a start last.
    """
    if not ends or not (starts or from_entry):
        return
    marks: dict[int, list[Point]] = {}
    ends, stops = set(ends), set(stops)
    for point in sorted({*starts, *ends, *stops}):
        marks.setdefault(point[0], []).append(point)
    following = {point: index + 1 for points in marks.values() for index, point in enumerate(points)}
    # Each item is a start, the blocks since then with the latest first, and the first mark still to pass.
    work: list[tuple[Point | None, tuple[int, ...], int]] = [(at, (at[0],), following[at]) for at in sorted(starts)]
    work += [(None, (0,), 0)] if from_entry else []
    passed: set[Point] = set()
    entered: set[int] = set()
    for start, route, first in work:
        points = marks.get(route[0], [])
        for index in range(first, len(points)):
            if (point := points[index]) in passed:
                break
            passed.add(point)
            if point in ends:
                yield Reach(start, point, _path(graph, start, route))
            if point in stops:
                break
        else:
            fresh = sorted(set(graph.blocks[route[0]].successors) - entered)
            entered.update(fresh)
            work += [(start, (after, *route[:MAX_PATH_BLOCKS]), 0) for after in fresh]


def _path(graph: Graph, start: Point | None, route: tuple[int, ...]) -> tuple[Instruction, ...]:
    branches = graph.branches_taken(route[::-1]) if len(route) <= MAX_PATH_BLOCKS else []
    return graph[start or (0, 0)].instruction, *branches


def reached(
    graph: Graph,
    starts: Collection[Point],
    ends: Collection[Point],
    stops: Collection[Point] = (),
    from_entry: bool = False,
) -> set[Point]:
    return {reach.end for reach in reaching(graph, starts, ends, stops, from_entry)}
