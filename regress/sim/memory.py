"""Address spaces, and accesses to them whose addresses have been checked but whose moment is still open."""

from bisect import bisect_right, insort
from typing import Any

import numpy as np
import numpy.typing as npt

from regress.sim.faults import Crash, Unsupported

Array = npt.NDArray[Any]

# Where the pointers to the runtime's services lead. Nothing is there, and that is not the kernel's fault.
SERVICES_ADDRESS = 0x0380_0000_0000
_SERVICES_BYTES = 1 << 32

_GRANULE_BITS = 4  # Accesses that share 16 aligned bytes count as overlapping: the widest vector access.


class Region:
    """Consecutive bytes at an address: a buffer, a segment of the code object, LDS, or a wave's scratch."""

    __slots__ = ("_windows", "address", "data", "end", "name", "private", "writable")

    def __init__(self, name: str, address: int, data: Array, writable: bool = True, private: bool = False):
        self.name = name
        self.address = address
        self.end = address + len(data)
        self.data = data
        self.writable = writable
        self.private = private
        self._windows: dict[int, Array] = {}

    def window(self, size: int) -> Array:
        """Element n is the `size` bytes from offset n on, so that one indexing moves every lane's data."""
        window = self._windows.get(size)
        if window is None:
            window = np.ndarray(len(self.data) - size + 1, f"V{size}", self.data.data, strides=(1,))
            self._windows[size] = window
        return window


class Access:
    """`size` bytes at each of `addresses`, all of which lie between `low` and `high`."""

    __slots__ = ("_granules", "addresses", "high", "low", "region", "size", "space", "writes")

    def __init__(
        self,
        space: "AddressSpace",
        region: Region | None,  # None where the addresses lie in several regions, or there are none.
        addresses: Array,
        size: int,
        writes: bool,
        low: int,
        high: int,
    ) -> None:
        self.space = space
        self.region = region
        self.addresses = addresses
        self.size = size
        self.writes = writes
        self.low = low
        self.high = high
        self._granules: set[int] | None = None

    @property
    def has_lanes(self) -> bool:
        return self.high != 0

    def read(self) -> Array:
        """A row of bytes for each address."""
        region = self.region
        if region is None:
            rows = [self.space.locate_one(at, self.size).read() for at in self.addresses.tolist()]
            return np.array(rows, np.uint8).reshape(-1, self.size)
        found: Array = region.window(self.size)[self.addresses - region.address]
        return found.view(np.uint8).reshape(-1, self.size)

    def write(self, data: Array) -> None:
        """Takes the bytes of `data` in order. Of several writes to one address, the last wins."""
        items = np.frombuffer(data.tobytes(), f"V{self.size}")
        region = self.region
        if region is None:
            for at, item in zip(self.addresses.tolist(), items, strict=True):
                self.space.locate_one(at, self.size).write(item)
            return
        region.window(self.size)[self.addresses - region.address] = items
        self.space.writes += 1

    def overlaps(self, other: "Access") -> bool:
        """May err towards True, which only keeps two accesses in program order."""
        if self.high <= other.low or other.high <= self.low:
            return False
        if (self.region and self.region.private) or max(self.size, other.size) > 1 << _GRANULE_BITS:
            return True
        return not self._touched().isdisjoint(other._touched())

    def _touched(self) -> set[int]:
        if self._granules is None:
            firsts, lasts = self.addresses >> _GRANULE_BITS, (self.addresses + self.size - 1) >> _GRANULE_BITS
            self._granules = {*firsts.tolist(), *lasts.tolist()}
        return self._granules


class AddressSpace:
    """Global memory, or one workgroup's LDS."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._regions: dict[int, Region] = {}
        self.writes = 0

    def map(self, region: Region) -> None:
        nearest = self._region_from(max(region.end - 1, region.address))
        if nearest and (nearest.end > region.address or nearest.address == region.address):
            raise ValueError(f"{region.name} overlaps {nearest.name}")
        insort(self._starts, region.address)
        self._regions[region.address] = region

    def unmap(self, region: Region) -> None:
        self._starts.remove(region.address)
        del self._regions[region.address]

    def locate(self, addresses: Array, size: int, writes: bool = False) -> Access:
        """The access keeps `addresses`, a flat array of int64. One outside every region is a crash."""
        ordered = addresses.tolist()
        if not ordered:
            return Access(self, None, addresses, size, writes, 0, 0)
        ordered.sort()
        low, high = ordered[0], ordered[-1] + size
        region: Region | None = self._holder(low, size, writes)
        if region and high > region.end:
            region = None
            for address in ordered:
                self._holder(address, size, writes)
        return Access(self, region, addresses, size, writes, low, high)

    def locate_one(self, address: int, size: int) -> Access:
        region = self._holder(address, size, False)
        return Access(self, region, np.array([address]), size, False, address, address + size)

    def _region_from(self, address: int) -> Region | None:
        """The last one that starts at or below the address."""
        position = bisect_right(self._starts, address)
        return self._regions[self._starts[position - 1]] if position else None

    def _holder(self, address: int, size: int, writes: bool) -> Region:
        region = self._region_from(address)
        if region is None or address + size > region.end:
            if 0 <= address - SERVICES_ADDRESS < _SERVICES_BYTES:
                raise Unsupported("the simulator does not model printf, assert, malloc or the runtime's queue")
            raise Crash(self._describe_stray("write" if writes else "read", address, size))
        if writes and not region.writable:
            raise Crash(f"write to read-only memory: {region.name}, at byte {address - region.address}")
        return region

    def _describe_stray(self, verb: str, address: int, size: int) -> str:
        def distance(region: Region) -> int:
            return min(abs(address - region.address), abs(address - region.end))

        fault = f"{verb} outside every buffer\n{size} bytes at {address % 2**64:#x}"
        nearest = min(self._regions.values(), key=distance)
        if distance(nearest) > 1 << 32:
            return fault
        return f"{fault}: byte {address - nearest.address} of {nearest.name}, which has {len(nearest.data)}"


class Lds(AddressSpace):
    def __init__(self, data: Array) -> None:
        super().__init__()
        self.size = len(data)
        self.map(Region("LDS", 0, data))

    def _describe_stray(self, verb: str, address: int, size: int) -> str:
        return (
            f"{verb} outside the workgroup's LDS\n{size} bytes at {address:#x}, where it has {self.size}; "
            "dynamic LDS is set by `shared_bytes`"
        )
