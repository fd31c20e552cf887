"""Whether one device's hit rate differs from the rest's."""

from collections.abc import Mapping

from regress.flaky.fisher import Count, chance_of_difference, chance_of_excess
from regress.model import Record

DEVICE_ALPHA = 0.01  # For all the devices together.


class OddDevice(Record):
    device: str
    count: Count
    rest: Count

    def warning(self) -> str:
        (hits, runs), (rest_hits, rest_runs) = self.count, self.rest
        return (
            f"device {self.device} differs from the rest: it hit {hits}/{runs}, and the others {rest_hits}/{rest_runs}"
        )


def odd_device(counts: Mapping[str, Count]) -> OddDevice | None:
    """Takes each device's hits and runs. If there are only two devices, the odd one is the one that hits more."""
    used = {device: count for device, count in counts.items() if count[1]}
    if len(used) < 2:
        return None
    all_hits, all_runs = map(sum, zip(*used.values(), strict=True))
    splits = [
        OddDevice(device, (hits, runs), (all_hits - hits, all_runs - runs)) for device, (hits, runs) in used.items()
    ]
    chance = chance_of_excess if len(used) == 2 else chance_of_difference
    oddest = min(splits, key=lambda split: chance(split.count, split.rest))
    return oddest if chance(oddest.count, oddest.rest) * len(used) <= DEVICE_ALPHA else None
