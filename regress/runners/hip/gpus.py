"""Which GPUs a toolchain can reach from this host, and whether one still answers. HIP is asked in a child."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from msgspec.structs import replace

from regress.errors import InputError, MachineError
from regress.model import NO_TOOLCHAIN, Case, Device, Record, Toolchain
from regress.runners.hip import host
from regress.targets import runs_on

if TYPE_CHECKING:
    from regress.runners.hip.messages import Description, Properties

PROBE_SECONDS = 30.0  # To fill one page, once the runtime has started.

_EMULATOR = re.compile(r"(^|/)(rocjitsu|mirage)(-[^/]*)?$|librocjitsu\.so|^" + host.MODEL_VARIABLE + "=")
# Of a case's own variables, only these can change which GPUs there are.
_REACH = re.compile(
    r"\w+_VISIBLE_DEVICES|ROCM_(PATH|HOME)|LD_(LIBRARY_PATH|PRELOAD)|HSA_(OVERRIDE_\w+|MODEL_\w+|DISABLE_GFX12_STRICT)"
)


class Setup(Record):
    """All that decides which GPUs a process sees, beside the caller's environment."""

    env: tuple[tuple[str, str], ...] = ()
    launcher: tuple[str, ...] = ()


class Gpu(Record):
    device: Device
    arch: str
    setup: Setup
    pin: tuple[tuple[str, str], ...]  # The variables that show a process this GPU alone.

    def __str__(self) -> str:
        return " ".join(filter(None, [self.device.model, f"({self.arch})", self.device.id]))


class Survey(Record):
    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    runtime: str = ""
    emulated: bool = False
    elsewhere: bool = False  # The launcher chooses the GPU, as srun does.
    lacks_rocm: bool = False  # The host has neither a driver nor a runtime, so nobody expects a GPU.
    lacks_chosen_runtime: bool = False  # The setup's own ROCM_PATH has no runtime, so HIP loaded another.

    def of(self, arch: str) -> tuple[Gpu, ...]:
        return tuple(gpu for gpu in self.gpus if runs_on(arch, gpu.arch))

    @property
    def shared_out(self) -> bool:
        """Whether regress has GPUs to give to one attempt at a time."""
        return bool(self.gpus) and not self.emulated and not self.elsewhere


def setup_of(toolchain: Toolchain, case: Case | None = None) -> Setup:
    own = {name: value for name, value in case.env.items() if _REACH.fullmatch(name)} if case else {}
    return Setup(tuple(sorted((toolchain.env | own).items())), toolchain.launcher)


def names_an_emulator(setup: Setup) -> bool:
    env = dict(setup.env)
    if host.MODEL_VARIABLE in env or host.MODEL_VARIABLE in os.environ:
        return True
    preload = env.get("LD_PRELOAD", os.environ.get("LD_PRELOAD", ""))
    return any(_EMULATOR.search(word) for word in (*setup.launcher, preload))


def survey(setup: Setup) -> Survey:
    """Starts no process where there is plainly no HIP runtime, and at most one for the same question."""
    return _survey(setup, tuple(os.environ.items()))


def forget_surveys() -> None:
    """For a process that outlives a run: GPUs are lost, mended and added."""
    _survey.cache_clear()


@lru_cache(maxsize=64)
def _survey(setup: Setup, inherited: tuple[tuple[str, str], ...]) -> Survey:
    env = dict(inherited + setup.env)
    if not setup.launcher and not host.may_have_runtime(env):
        why_none = f"there is no {host.DRIVER}, and no {host.LIBRARY} under $ROCM_PATH or /opt/rocm"
        return Survey(why_none=why_none, lacks_rocm=not os.path.exists(host.DRIVER_MODULE))
    if find_spec("rocm") is None:
        return Survey(why_none="hip-python is not installed; it exists for Linux on x86-64")
    from regress.runners.hip.process import HipProcess

    try:
        process = HipProcess(env, setup.launcher)
        description = process.describe()
    except MachineError as error:
        return Survey(why_none=f"{error}{_likely_causes(env, setup)}")
    process.close()
    return _within_the_callers(_surveyed(description, setup, env), setup)


def _filters(env: Mapping[str, str]) -> dict[str, str]:
    from regress.runners.hip.messages import VISIBILITY

    return {name: env[name] for name in VISIBILITY if name in env}


def _hidden_by(env: Mapping[str, str]) -> str:
    return "".join(f"; {name} is {value!r}" for name, value in _filters(env).items())


def _likely_causes(env: Mapping[str, str], setup: Setup) -> str:
    problem = None if setup.launcher or names_an_emulator(setup) else host.driver_problem()
    return _hidden_by(env) + (f"; {problem}" if problem else "")


def _surveyed(description: Description, setup: Setup, env: Mapping[str, str]) -> Survey:
    emulated = description.emulated or names_an_emulator(setup)
    elsewhere = description.host != os.uname().nodename or _filters(description.settings) != _filters(env)
    gpus: dict[str, Gpu] = {}
    for index, found in enumerate(description.devices):
        pin = () if emulated or elsewhere else _pin(index, description.devices, _filters(env))
        # The partitions of one card have the same address here, and count as one GPU.
        gpus.setdefault(found.bus, Gpu(device_of(found, description, emulated), found.arch, setup, pin))
    runtime = f"HIP {description.runtime_version} from {description.runtime}"
    why_none = "" if gpus else f"{runtime} finds no GPU{_likely_causes(env, setup)}"
    root = None if setup.launcher else host.rocm_root(dict(setup.env))
    lacks_chosen = root is not None and host.runtime_in(root) is None
    return Survey(tuple(gpus.values()), why_none, runtime, emulated, elsewhere, lacks_chosen_runtime=lacks_chosen)


def _pin(index: int, devices: tuple[Properties, ...], filters: dict[str, str]) -> tuple[tuple[str, str], ...]:
    """HIP's list counts within ROCR's. Without either, a UUID is best: it holds when another GPU drops out."""
    uuid, name = devices[index].uuid, str(index)
    if not filters and re.fullmatch(r"[0-9a-f]{16}", uuid) and sum(d.uuid == uuid for d in devices) == 1:
        name = f"GPU-{uuid}"
    inner = filters.get("HIP_VISIBLE_DEVICES") or filters.get("CUDA_VISIBLE_DEVICES")
    for listed in filter(None, [inner, filters.get("ROCR_VISIBLE_DEVICES")]):
        if name.isdecimal():
            name = list(dict.fromkeys(word.strip() for word in listed.split(",")))[int(name)]
    return tuple((dict.fromkeys(filters, "0") | {"ROCR_VISIBLE_DEVICES": name}).items())


def _within_the_callers(found: Survey, setup: Setup) -> Survey:
    """A toolchain or a case may choose among the caller's GPUs, and never outside them."""
    own = _filters(dict(setup.env))
    if not (own and _filters(os.environ) and found.shared_out):
        return found
    callers = survey(replace(setup, env=tuple(item for item in setup.env if item[0] not in own)))
    allowed = {gpu.device.id for gpu in callers.gpus}
    if gpus := tuple(gpu for gpu in found.gpus if gpu.device.id in allowed):
        return replace(found, gpus=gpus)
    raise InputError(
        f"env: {min(own)} = {own[min(own)]!r} names no GPU that regress was given{_hidden_by(os.environ)}; "
        "change one of them"
    )


def device_of(found: Properties, description: Description, emulated: bool) -> Device:
    """An emulator's GPU has no identity: each process has a new one."""
    details = {"arch": found.arch, "asic_revision": str(found.asic_revision)}
    if emulated:
        return Device(description.host, "", f"{found.name} (emulated)", details)
    return Device(description.host, found.bus, found.name, details)


def hotswap_settings(env: Mapping[str, str]) -> dict[str, str]:
    """On an A0 part the runtime rewrites code as it loads it, as these say."""
    return {name: value for name, value in sorted(env.items()) if name.startswith("HSA_HOTSWAP_")}


def probe(gpu: Gpu) -> str:
    """What is wrong with the GPU, as a fresh process finds it; or nothing."""
    from regress.runners.hip.messages import Probe
    from regress.runners.hip.process import HipProcess

    try:
        process = HipProcess(os.environ | dict(gpu.setup.env + gpu.pin), gpu.setup.launcher)
        buses = [found.bus for found in process.describe().devices]
    except MachineError as error:
        return str(error)
    try:
        if buses[:1] != [gpu.device.id]:
            return "the HIP runtime no longer lists it"
        return process.trouble(process.ask(Probe(), PROBE_SECONDS))
    finally:
        process.close()


def counted(gpus: Iterable[Gpu]) -> str:
    kinds = Counter(f"{gpu.device.model} ({gpu.arch})" for gpu in gpus)
    return " and ".join(f"{count} x {kind}" for kind, count in kinds.items())


def describe_gpus(toolchain: Toolchain = NO_TOOLCHAIN) -> list[str]:
    """A line for each GPU and one for the runtime, or a line that says why there are none."""
    found = survey(setup_of(toolchain))
    if not found.gpus:
        return [f"none: {found.why_none}"]
    hotswap = "".join(f", {name}={value}" for name, value in hotswap_settings(os.environ | toolchain.env).items())
    lines = [f"{gpu}, ASIC revision {gpu.device.details['asic_revision']}" for gpu in found.gpus]
    return [*lines, f"{found.runtime}{hotswap}"]
