"""The rules of this package."""

from regress.isa.rules.base import Rule
from regress.isa.synchronization.barriers import BarrierMisuse, MulticastWithoutClusterBarrier
from regress.isa.synchronization.flags import FlagBeforeData, FlagWithoutAcquire, PollOfCachedFlag
from regress.isa.synchronization.undefined import UndefinedAddress


def synchronization_rules() -> list[Rule]:
    return [
        PollOfCachedFlag(),
        FlagWithoutAcquire(),
        FlagBeforeData(),
        BarrierMisuse(),
        MulticastWithoutClusterBarrier(),
        UndefinedAddress(),
    ]
