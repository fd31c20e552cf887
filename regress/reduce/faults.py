"""Names the faults that a result shows, so that a reduction can hold on to one of them."""

import re
from typing import Literal

import msgspec

from regress.flaky.signatures import signed, without_values
from regress.isa.findings import static_evidence
from regress.model import Outcome, Record, Result
from regress.sim.program import Race

Kind = Literal["compiler crash", "finding", "limit", "race", "crash", "wrong result"]

_RUNNING_PASS = re.compile(r"Running pass ['\"](.+?)['\"] on ")
_CRASH_CAUSE = re.compile(r"Assertion .* failed|UNREACHABLE executed at .*|(?:error in backend|LLVM ERROR): .*")
_DRIVER_ADVICE = re.compile(r"^\S+: error: .*command failed .*", re.MULTILINE)
_DUMP_NOISE = re.compile(r"^PLEASE submit|^\d+\.\tProgram arguments:|^Stack dump without symbol names")
_FRAME = re.compile(r" *#?\d+ +(?:\S+ +)?0x[0-9a-f]+")
_SHOWN_FRAMES = 20
_ADDRESS = re.compile(r"` at (0x[0-9a-f]+)")


class Fault(Record):
    """Two results show the same fault if these are equal. They hold no address, register or value."""

    kind: Kind
    signature: str
    summary: str

    @property
    def needs_baseline(self) -> bool:
        """Whether nearly any damaged kernel would show it, unless another compiler has to get that kernel right."""
        return self.kind in ("limit", "crash", "wrong result")

    @property
    def is_only_a_symptom(self) -> bool:
        """Whether it says how a launch went wrong, but not which instruction is to blame."""
        return self.kind in ("crash", "wrong result")


def faults_in(result: Result) -> list[Fault]:
    """The most specific fault comes first: a race before the wrong values that it causes."""
    if result.outcome is Outcome.BUILD_ERROR:
        return [_compiler_crash(result)]
    findings = [each for each in static_evidence(result.evidence).findings if not each.waived]
    faults = [
        Fault("limit" if each.address is None else "finding", f"{each.key} ({each.certainty})", each.summary)
        for each in sorted(findings, key=lambda each: (each.address is None, each.certainty))
    ]
    faults += map(fault_of_race, races_in(result))
    if result.outcome in (Outcome.CRASH, Outcome.TIMEOUT):
        signature = signed(result).signature
        verb = "crashes" if result.outcome is Outcome.CRASH else "hangs"
        faults.append(Fault("crash", signature, f"the kernel {verb}: {signature.removeprefix(f'{result.outcome}: ')}"))
    elif result.outcome is Outcome.FAIL and not findings:
        faults.append(Fault("wrong result", "wrong values", "the kernel computes wrong values"))
    return list(dict.fromkeys(faults))


def races_in(result: Result) -> list[Race]:
    return msgspec.convert(result.evidence.get("races", []), list[Race])


def fault_of_race(race: Race) -> Fault:
    place = "a register" if race.register else "global memory" if race.buffer else "LDS"
    first, second = (access.instruction.strip("`").split()[0] for access in (race.first, race.second))
    is_one_wave = (race.first.workgroup, race.first.wave) == (race.second.workgroup, race.second.wave)
    if race.overtook:
        text = f"{first} overtakes {'its own' if is_one_wave else 'another'} wave's earlier {second} on {place}"
    else:
        waves = "one wave" if is_one_wave else "two waves"
        text = f"{' and '.join(sorted((first, second)))} of {waves} race on {place}"
    return Fault("race", text, text)


def addresses_of(race: Race) -> list[int]:
    return [int(found, 16) for access in (race.first, race.second) for found in _ADDRESS.findall(access.instruction)]


def crashing_pass(log: str) -> str | None:
    """The innermost pass of a crash's stack dump."""
    return next(reversed(_RUNNING_PASS.findall(log)), None)


def stack_dump(log: str) -> str:
    """A crash's log without the driver's advice and this machine's command line, and with only the innermost frames."""
    lines = [line for line in _DRIVER_ADVICE.split(log)[0].splitlines() if not _DUMP_NOISE.search(line)]
    frames = [at for at, line in enumerate(lines) if _FRAME.match(line)]
    return "\n".join(lines[: frames[_SHOWN_FRAMES]] if len(frames) > _SHOWN_FRAMES else lines)


def _compiler_crash(result: Result) -> Fault:
    running = crashing_pass(result.log)
    if cause := _CRASH_CAUSE.search(result.log):
        text = cause[0]
    else:
        text = "the compiler crashes" if running else result.message.rpartition("error: ")[2]
    # A node that cannot be selected is printed with its number and its operands.
    text = re.sub(r"(Cannot select: )\w+: (.*? = \S+).*", r"\1\2", text)
    text = without_values(re.sub(r" in function .*", "", text))
    return Fault("compiler crash", f"{text}, in {running}" if running else text, text)
