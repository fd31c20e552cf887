"""A code object loaded into a simulated device of its own, and the launches of its kernels."""

import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from regress.errors import MachineError
from regress.model import Record
from regress.sim import library
from regress.sim.library import Status, core
from regress.sim.settings import Settings

if TYPE_CHECKING:
    from numpy.typing import NDArray

IMAGE_ADDRESS = 0x0100_0000_0000

Triple = tuple[int, int, int]


class Memory(NamedTuple):
    """A contiguous array that kernels reach at an address, and change in place."""

    name: str
    address: int
    data: "NDArray[Any]"


class Dispatch(NamedTuple):
    kernel: str  # Its symbol.
    kernarg: bytes  # The explicit arguments.
    grid: Triple  # In workgroups.
    block: Triple
    shared_bytes: int = 0
    cluster: Triple = (0, 0, 0)  # Zeros mean what the kernel fixes, or else no cluster.


class Access(Record, frozen=True):
    wave: int
    action: Literal["reads", "writes", "updates"]
    instruction: str
    workgroup: Triple


class Race(Record, frozen=True):
    """`first` took effect first. `overtook` says that `second` was meant to, having been issued earlier."""

    workgroup: Triple
    first: Access
    second: Access
    overtook: bool
    text: str
    lds_address: int | None = None
    register: str | None = None
    buffer: str | None = None
    offset: int | None = None  # In the buffer.


class Run(NamedTuple):
    status: Status
    message: str  # Empty if the kernel reached its end.
    instructions: int  # Executed by all waves together.
    races: list[Race]
    stale_load: str | None  # The last load that saw an old value in a cache.


class Unreached(Record, frozen=True):
    kind: Literal["barrier", "copy", "loop"]
    instruction: str


class Coverage(NamedTuple):
    instructions: int  # In the kernel's own function.
    reached: int
    unreached: list[Unreached]


class Program:
    """Its variables last from one launch to the next, until `reset`. `code_of` gives a kernel's code record."""

    def __init__(self, module: bytes, code_of: Callable[[str], bytes], settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._code_of = code_of
        self._loaded_kernels: set[str] = set()
        self._core = core()
        self._device = self._core.sim_device_create()
        if not self._device:
            raise MemoryError
        weakref.finalize(self, self._core.sim_device_destroy, self._device)
        self._module = c_void_p()
        self._check(self._core.sim_module_load(self._device, module, len(module), IMAGE_ADDRESS, byref(self._module)))

    def reset(self) -> None:
        """Gives the variables their initial values, and forgets what has been covered."""
        self._core.sim_module_reset(self._module)

    def run(
        self, dispatch: Dispatch, memory: Sequence[Memory], seed: int, seconds: float = 0, detect_races: bool = True
    ) -> Run:
        """The same dispatch, memory and seed give the same run, bit for bit. 0 `seconds` is no limit."""
        name, report = dispatch.kernel.encode(), library.Report()
        if dispatch.kernel not in self._loaded_kernels:
            code = self._code_of(dispatch.kernel)
            self._check(self._core.sim_module_add_code(self._module, name, code, len(code)))
            self._loaded_kernels.add(dispatch.kernel)
        flags = 0 if detect_races else library.NO_RACE_DETECTION
        if self.settings.accumulate == "one-by-one":
            flags |= library.ACCUMULATE_ONE_BY_ONE
        launch = library.Launch(
            *(name, dispatch.kernarg, len(dispatch.kernarg), dispatch.grid, dispatch.block, dispatch.cluster),
            *(dispatch.shared_bytes, flags, seed, self.settings.instruction_budget, seconds),
        )
        try:
            for label, address, data in memory:
                self._check(self._core.sim_map(self._device, label.encode(), address, data.ctypes.data, data.nbytes, 0))
            status = Status(self._core.sim_run(self._module, launch, report))
        finally:
            for each in memory:
                self._core.sim_unmap(self._device, each.address)
        races = [_race(report.races[number]) for number in range(report.race_count)]
        stale_load = report.stale_load and _text(report.stale_load)
        return Run(status, self._error() if status else "", report.instructions, races, stale_load)

    def coverage(self, kernel: str) -> Coverage:
        """Of all launches of the kernel since the last reset."""
        found = library.Coverage()
        self._check(self._core.sim_module_coverage(self._module, kernel.encode(), found))
        places = (found.unreached[number] for number in range(found.unreached_count))
        unreached = [Unreached(place.kind.decode(), _text(place.instruction)) for place in places]
        return Coverage(found.instructions, found.reached, unreached)

    def _error(self) -> str:
        return _text(self._core.sim_error(self._device))

    def _check(self, status: int) -> None:
        if status:
            raise MachineError(self._error())


def _text(text: bytes) -> str:
    return text.decode(errors="replace")


def _access(access: library.Access) -> Access:
    x, y, z = access.workgroup
    return Access(access.wave, access.action.decode(), _text(access.instruction), (x, y, z))


def _race(race: library.Race) -> Race:
    places: dict[bytes, dict[str, Any]] = {
        b"lds": {"lds_address": race.offset},
        b"register": {"register": _text(race.name)},
        b"global": {"buffer": _text(race.name), "offset": race.offset},
    }
    first, second = _access(race.first), _access(race.second)
    return Race(first.workgroup, first, second, bool(race.overtook), _text(race.text), **places[race.space])
