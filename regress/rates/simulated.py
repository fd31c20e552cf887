"""What the simulator saw in attempts that passed: races that did no harm, and code that no wave reached."""

from regress.model import Outcome, Result

_INSTRUCTIONS_NAMED = 3


class HarmlessRaces:
    """For one case or inner test."""

    def __init__(self) -> None:
        self._passes = 0
        self._first = ""

    def add(self, result: Result) -> None:
        if result.outcome is Outcome.PASS and (races := result.evidence.get("races")):
            self._passes += 1
            self._first = self._first or races[0]["text"]

    def warnings(self) -> list[str]:
        if not self._passes:
            return []
        runs = "1 run" if self._passes == 1 else f"{self._passes:,} runs"
        return [f"{runs} passed in spite of a race, which --races would count as a hit: {self._first}"]


class UnreachedCode:
    """The barriers, copies and loops that every passing attempt of a job left out."""

    def __init__(self) -> None:
        self._never: list[dict[str, str]] | None = None

    def add(self, result: Result) -> None:
        if coverage := result.evidence.get("coverage"):
            unreached = coverage["unreached"]
            self._never = unreached if self._never is None else [each for each in self._never if each in unreached]

    def warnings(self) -> list[str]:
        if not self._never:
            return []
        names = [_describe(each) for each in self._never[:_INSTRUCTIONS_NAMED]]
        more = ", and more" if self._never[_INSTRUCTIONS_NAMED:] else ""
        return [f"the pass says nothing about code that no wave reached: {', '.join(names)}{more}"]


def _describe(unreached: dict[str, str]) -> str:
    kernel = f" in {unreached['kernel']}" if "kernel" in unreached else ""
    return f"the {unreached['kind']} {unreached['instruction']}{kernel}"
