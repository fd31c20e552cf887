"""The contract of a runner that launches kernels. Two of its kernels fault or hang on purpose."""

from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from regress.model import Case, Outcome, Toolchain
from regress.suite.loading import load_cases
from regress.testing.contract import Run, RunnerContract, outcomes

RIGHT = "add[count=32,reference=added]"


@cache
def _cases() -> dict[str, Case]:
    cases = load_cases([str(Path(__file__).with_name("contract.toml"))], None)
    return {case.id.removeprefix("contract::"): case for case in cases}


class KernelRunnerContract(RunnerContract):
    arch = "gfx1250"

    def _toolchain(self) -> Toolchain:
        from regress.toolchains.resolve import default_toolchain

        return super()._toolchain() if self.toolchain else default_toolchain([self.arch])

    def _case(self, name: str, **launch: Any) -> Case:
        case = _cases()[name]
        return replace(case, arch=self.arch, body=replace(case.body, **launch))

    def test_right_values_pass(self, run: Run) -> None:
        assert outcomes(run(self._case(RIGHT), 3)) == [Outcome.PASS] * 3

    def test_one_wrong_value_fails_and_is_named(self, run: Run) -> None:
        attempts = run(self._case("add[count=32,reference=one_too_many]"))
        assert outcomes(attempts) == [Outcome.FAIL]
        assert "1 of 32 elements differ" in attempts[0].results[0].message
        assert "results[7]" in attempts[0].results[0].message

    def test_an_unwritten_element_fails_even_after_a_launch_that_wrote_it(self, run: Run) -> None:
        attempts = run(self._case(RIGHT)) + run(self._case("add[count=31,reference=added]"))
        assert outcomes(attempts) == [Outcome.PASS, Outcome.FAIL]
        assert "results[31] = unwritten" in attempts[1].results[0].message

    def test_arguments_arrive_where_the_code_object_says(self, run: Run) -> None:
        assert outcomes(run(self._case("echo"))) == [Outcome.PASS]

    def test_three_axes_and_dynamic_lds(self, run: Run) -> None:
        assert outcomes(run(self._case("reverse"))) == [Outcome.PASS]

    def test_buffers_are_restored_between_attempts(self, run: Run) -> None:
        assert outcomes(run(self._case("consume"), 3)) == [Outcome.PASS] * 3

    def test_variables_are_restored_between_attempts(self, run: Run) -> None:
        assert outcomes(run(self._case("count_launches"), 3)) == [Outcome.PASS] * 3

    def test_varied_inputs_follow_the_seed(self, run: Run) -> None:
        attempts = run(self._case("add[count=32,reference=one_too_many]", vary_inputs=True), 3)
        messages = {attempt.results[0].message for attempt in attempts}
        assert len(messages) > 1
        assert all("1 of 32 elements differ" in message for message in messages)

    def test_outputs_are_handed_back_for_calibration(self, run: Run) -> None:
        assert outcomes(run(self._case("reverse", reference=None), 2)) == [Outcome.PASS] * 2

    def test_a_stray_write_is_a_crash_and_the_next_case_passes(self, run: Run) -> None:
        assert outcomes(run(self._case("stray")) + run(self._case(RIGHT))) == [Outcome.CRASH, Outcome.PASS]

    def test_a_hang_is_a_timeout_and_the_next_case_passes(self, run: Run) -> None:
        attempts = run(self._case("spin")) + run(self._case(RIGHT))
        assert outcomes(attempts) == [Outcome.TIMEOUT, Outcome.PASS]
        assert "had to be killed" not in attempts[0].results[0].message, "the runner must keep to the timeout itself"
