"""Finds the GPUs that a toolchain can use on this host, and probes them. HIP is only called in a child process."""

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
    from regress.runners.hip.messages import GpuDescription, GpuProperties

PROBE_SECONDS = 30.0  # The time allowed to fill one page, once the runtime has started.

_EMULATOR = re.compile(r"(^|/)(rocjitsu|mirage)(-[^/]*)?$|librocjitsu\.so|^" + host.MODEL_VARIABLE + "=")
# Only these variables of a case can change which GPUs a process sees.
_GPU_VARIABLE = re.compile(
    r"\w+_VISIBLE_DEVICES|ROCM_(PATH|HOME)|LD_(LIBRARY_PATH|PRELOAD)|HSA_(OVERRIDE_\w+|MODEL_\w+|DISABLE_GFX12_STRICT)"
)


class GpuEnv(Record):
    """The variables and the launcher that, with the caller's environment, decide which GPUs a process sees."""

    env: tuple[tuple[str, str], ...] = ()
    launcher: tuple[str, ...] = ()


class Gpu(Record):
    device: Device
    arch: str
    gpu_env: GpuEnv
    pin: tuple[tuple[str, str], ...]  # The variables that show a process this GPU alone.

    def __str__(self) -> str:
        return " ".join(filter(None, [self.device.model, f"({self.arch})", self.device.id]))


class GpuList(Record):
    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    runtime: str = ""
    emulated: bool = False
    elsewhere: bool = False  # The launcher chooses the GPU, as srun does.
    lacks_rocm: bool = False  # The host has neither a driver nor a runtime, so nobody expects a GPU.
    lacks_chosen_runtime: bool = False  # The toolchain's ROCM_PATH has no runtime, so HIP loaded another.

    def of(self, arch: str) -> tuple[Gpu, ...]:
        return tuple(gpu for gpu in self.gpus if runs_on(arch, gpu.arch))

    @property
    def are_leased(self) -> bool:
        """Whether regress itself hands these GPUs to attempts, one at a time."""
        return bool(self.gpus) and not self.emulated and not self.elsewhere


def gpu_env_of(toolchain: Toolchain, case: Case | None = None) -> GpuEnv:
    own = {name: value for name, value in case.env.items() if _GPU_VARIABLE.fullmatch(name)} if case else {}
    return GpuEnv(tuple(sorted((toolchain.env | own).items())), toolchain.launcher)


def names_an_emulator(gpu_env: GpuEnv) -> bool:
    env = dict(gpu_env.env)
    if host.MODEL_VARIABLE in env or host.MODEL_VARIABLE in os.environ:
        return True
    preload = env.get("LD_PRELOAD", os.environ.get("LD_PRELOAD", ""))
    return any(_EMULATOR.search(word) for word in (*gpu_env.launcher, preload))


def find_gpus(gpu_env: GpuEnv) -> GpuList:
    """Asks HIP once for each environment, and not at all on a host that plainly has no runtime."""
    return _find_gpus(gpu_env, tuple(os.environ.items()))


def forget_gpus() -> None:
    """A process that outlives a run must look again, because GPUs fail, recover and are added."""
    _find_gpus.cache_clear()


@lru_cache(maxsize=64)
def _find_gpus(gpu_env: GpuEnv, inherited: tuple[tuple[str, str], ...]) -> GpuList:
    env = dict(inherited + gpu_env.env)
    if not gpu_env.launcher and not host.may_have_runtime(env):
        why_none = f"there is no {host.DRIVER}, and no {host.LIBRARY} under $ROCM_PATH or /opt/rocm"
        return GpuList(why_none=why_none, lacks_rocm=not os.path.exists(host.DRIVER_MODULE))
    if find_spec("rocm") is None:
        return GpuList(why_none="hip-python is not installed; it exists for Linux on x86-64")
    from regress.runners.hip.process import HipProcess

    try:
        process = HipProcess(env, gpu_env.launcher)
        description = process.describe()
    except MachineError as error:
        return GpuList(why_none=f"{error}{_likely_causes(env, gpu_env)}")
    process.close()
    return _limited_to_callers_gpus(_from_description(description, gpu_env, env), gpu_env)


def _visibility(env: Mapping[str, str]) -> dict[str, str]:
    from regress.runners.hip.messages import VISIBILITY

    return {name: env[name] for name in VISIBILITY if name in env}


def _describe_visibility(env: Mapping[str, str]) -> str:
    return "".join(f"; {name} is {value!r}" for name, value in _visibility(env).items())


def _likely_causes(env: Mapping[str, str], gpu_env: GpuEnv) -> str:
    problem = None if gpu_env.launcher or names_an_emulator(gpu_env) else host.driver_problem()
    return _describe_visibility(env) + (f"; {problem}" if problem else "")


def _from_description(description: GpuDescription, gpu_env: GpuEnv, env: Mapping[str, str]) -> GpuList:
    emulated = description.emulated or names_an_emulator(gpu_env)
    elsewhere = description.host != os.uname().nodename or _visibility(description.settings) != _visibility(env)
    gpus: dict[str, Gpu] = {}
    for index, found in enumerate(description.devices):
        pin = () if emulated or elsewhere else _pinning_variables(index, description.devices, _visibility(env))
        # The partitions of one card have the same address here, and count as one GPU.
        gpus.setdefault(found.bus, Gpu(device_of(found, description, emulated), found.arch, gpu_env, pin))
    runtime = f"HIP {description.runtime_version} from {description.runtime}"
    why_none = "" if gpus else f"{runtime} finds no GPU{_likely_causes(env, gpu_env)}"
    root = None if gpu_env.launcher else host.rocm_root(dict(gpu_env.env))
    lacks_chosen = root is not None and host.runtime_in(root) is None
    return GpuList(tuple(gpus.values()), why_none, runtime, emulated, elsewhere, lacks_chosen_runtime=lacks_chosen)


def _pinning_variables(
    index: int, devices: tuple[GpuProperties, ...], visibility: dict[str, str]
) -> tuple[tuple[str, str], ...]:
    """HIP's indices refer to ROCR's list. With neither list set, a UUID stays valid even if another GPU drops out."""
    uuid, name = devices[index].uuid, str(index)
    if not visibility and re.fullmatch(r"[0-9a-f]{16}", uuid) and sum(d.uuid == uuid for d in devices) == 1:
        name = f"GPU-{uuid}"
    inner = visibility.get("HIP_VISIBLE_DEVICES") or visibility.get("CUDA_VISIBLE_DEVICES")
    for listed in filter(None, [inner, visibility.get("ROCR_VISIBLE_DEVICES")]):
        if name.isdecimal():
            name = list(dict.fromkeys(word.strip() for word in listed.split(",")))[int(name)]
    return tuple((dict.fromkeys(visibility, "0") | {"ROCR_VISIBLE_DEVICES": name}).items())


def _limited_to_callers_gpus(found: GpuList, gpu_env: GpuEnv) -> GpuList:
    """A toolchain or a case may choose among the caller's GPUs, and never outside them."""
    own = _visibility(dict(gpu_env.env))
    if not (own and _visibility(os.environ) and found.are_leased):
        return found
    callers = find_gpus(replace(gpu_env, env=tuple(item for item in gpu_env.env if item[0] not in own)))
    allowed = {gpu.device.id for gpu in callers.gpus}
    if gpus := tuple(gpu for gpu in found.gpus if gpu.device.id in allowed):
        return replace(found, gpus=gpus)
    raise InputError(
        f"env: {min(own)} = {own[min(own)]!r} names no GPU that regress was given{_describe_visibility(os.environ)}; "
        "change one of them"
    )


def device_of(found: GpuProperties, description: GpuDescription, emulated: bool) -> Device:
    """An emulator's GPU gets no id, because each process has its own."""
    details = {"arch": found.arch, "asic_revision": str(found.asic_revision)}
    if emulated:
        return Device(description.host, "", f"{found.name} (emulated)", details)
    return Device(description.host, found.bus, found.name, details)


def hotswap_settings(env: Mapping[str, str]) -> dict[str, str]:
    """These variables control how the runtime rewrites code as it loads it on A0 silicon."""
    return {name: value for name, value in sorted(env.items()) if name.startswith("HSA_HOTSWAP_")}


def probe(gpu: Gpu) -> str | None:
    """Tests the GPU from a fresh process. Returns its problem, or None if it works."""
    from regress.runners.hip.messages import ProbeGpu
    from regress.runners.hip.process import HipProcess

    try:
        process = HipProcess(os.environ | dict(gpu.gpu_env.env + gpu.pin), gpu.gpu_env.launcher)
        buses = [found.bus for found in process.describe().devices]
    except MachineError as error:
        return str(error)
    try:
        if buses[:1] != [gpu.device.id]:
            return "the HIP runtime no longer lists it"
        return process.problem_in(process.send(ProbeGpu(), PROBE_SECONDS))
    finally:
        process.close()


def summarize_gpus(gpus: Iterable[Gpu]) -> str:
    kinds = Counter(f"{gpu.device.model} ({gpu.arch})" for gpu in gpus)
    return " and ".join(f"{count} x {kind}" for kind, count in kinds.items())


def describe_gpus(toolchain: Toolchain = NO_TOOLCHAIN) -> list[str]:
    """A line for each GPU and one for the runtime, or a line that says why there are none."""
    found = find_gpus(gpu_env_of(toolchain))
    if not found.gpus:
        return [found.why_none]
    hotswap = "".join(f", {name}={value}" for name, value in hotswap_settings(os.environ | toolchain.env).items())
    lines = [f"{gpu}, ASIC revision {gpu.device.details['asic_revision']}" for gpu in found.gpus]
    return [*lines, f"{found.runtime}{hotswap}"]
