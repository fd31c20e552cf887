"""What the output said about one run of a test, or about the case outside its tests."""

from typing import Any

from msgspec.structs import replace

from regress.flaky.signatures import signature_of, without_values
from regress.model import COUNTED, HITS, Outcome, Result
from regress.outputs.capture import Capture

MESSAGE_CHARACTERS = 2000  # The log has the rest.
ASSERTIONS_KEPT = 4  # A signature names the first few distinct assertions that failed.

# An error outranks a hit, because a kernel that never ran also leaves wrong values behind.
_SEVERITY = (Outcome.PASS, Outcome.SKIP, Outcome.FAIL, Outcome.TIMEOUT, Outcome.CRASH, Outcome.ERROR)


class TestRecord:
    def __init__(self, test: str = "") -> None:
        self.test = test
        self.outcome: Outcome | None = None
        self.message = ""
        self.machine_fault = False
        self.unsupported = ""  # A reason to skip, which counts only if nothing ran.
        self.ran = False
        self.explanation = ""  # A line that names the fault. It is used only if the test goes wrong.
        self.assertions: list[str] = []  # The source text of the assertions that failed.
        self.shortage = ""  # A lack of memory or disk space. It is the cause, if the test goes wrong.
        self.inner_skip_reason = ""
        self.k_of_n: tuple[int, int] | None = None
        self.metrics: dict[str, float] = {}
        self.evidence: dict[str, Any] = {}
        self.log: Capture | None = None
        self.inner_running: list[str] = []  # The unfinished tests of a framework that runs inside this test.
        self.inner_outcomes: set[Outcome] = set()

    def note(self, outcome: Outcome, message: str = "", machine_fault: bool = False) -> None:
        """Keeps the most severe outcome and its first message, unless a later message adds a reason to the first."""
        headline = self.message.partition("\n")[0]
        says_more = bool(message) and (not headline or message.startswith(f"{headline}: "))
        old = (self.machine_fault, _SEVERITY.index(self.outcome or Outcome.PASS), False)
        if self.outcome is None or (machine_fault, _SEVERITY.index(outcome), says_more) > old:
            self.outcome, self.machine_fault = outcome, machine_fault
            self.message = message.strip()[:MESSAGE_CHARACTERS]

    def note_assertion(self, source: str) -> None:
        source = " ".join(source[:MESSAGE_CHARACTERS].split())
        if source and source not in self.assertions and len(self.assertions) < ASSERTIONS_KEPT:
            self.assertions.append(source)

    def note_verdict(self, outcome: Outcome, message: str) -> None:
        """ctest passes any program that exits 0, even one that exited in the middle of a test or skipped them all."""
        if outcome is Outcome.PASS and self.inner_running:
            outcome, message = Outcome.CRASH, f"exited with status 0 during {self.inner_running[-1]}"
        elif outcome is Outcome.PASS and self.inner_outcomes == {Outcome.SKIP}:
            outcome, message = Outcome.SKIP, self.inner_skip_reason or "every test inside it was skipped"
        self.note(outcome, message)

    @property
    def went_wrong(self) -> bool:
        return self.outcome in HITS or self.outcome is Outcome.ERROR or bool(self.k_of_n and self.k_of_n[0])

    @property
    def skipped(self) -> bool:
        nothing_ran = bool(self.unsupported) and not self.ran and not self.k_of_n
        return not self.went_wrong and (self.outcome is Outcome.SKIP or nothing_ran)

    def result(self) -> Result:
        outcome, message = self.outcome or Outcome.PASS, self.message
        if self.skipped:
            outcome, message = Outcome.SKIP, message or self.unsupported
        elif outcome in (Outcome.PASS, Outcome.SKIP) and self.went_wrong:
            outcome, message = Outcome.FAIL, "the program counted failures"
        elif outcome is Outcome.PASS and self.k_of_n == (0, 0):
            outcome, message = Outcome.ERROR, "the program counted no trials"
        if self.went_wrong and not message:
            message = self.explanation or f"{self.test} failed"
        ran_short = bool(self.shortage) and self.went_wrong and not self.machine_fault
        if ran_short:
            outcome, message = Outcome.ERROR, self.shortage
        return Result(
            outcome,
            test=self.test,
            message=message,
            signature=self._signature(outcome, message),
            k_of_n=self._counts(outcome),
            metrics=self.metrics,
            log=self.log.text() if self.log and outcome is not Outcome.PASS else "",
            evidence=self.evidence,
            machine_fault=self.machine_fault or ran_short,
        )

    def _signature(self, outcome: Outcome, message: str) -> str:
        """Empty where the message alone makes the signature."""
        assertions = self.assertions
        if not assertions and self.explanation and message.startswith("killed by"):
            assertions = [without_values(self.explanation)]  # ctest and lit name only the signal.
        return signature_of(outcome, message, assertions) if assertions and outcome in HITS else ""

    def _counts(self, outcome: Outcome) -> tuple[int, int] | None:
        if not self.k_of_n or not self.k_of_n[1] or outcome not in COUNTED:
            return None
        hits, trials = self.k_of_n
        if outcome in HITS and (outcome is not Outcome.FAIL or not hits):  # The program did not count this hit.
            return hits + 1, trials + 1
        return hits, trials


def combined(first: Result, second: Result) -> Result:
    """One result for a test that ran twice in an attempt. It shows the first hit, and counts both runs."""
    shown = max(first, second, key=lambda r: (r.machine_fault, r.hits > 0, r.outcome is Outcome.ERROR, r.runs > 0))
    if shown.outcome not in COUNTED or not (first.runs and second.runs):
        return shown
    return replace(shown, k_of_n=(first.hits + second.hits, first.runs + second.runs))
