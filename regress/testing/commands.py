"""The contract of a runner that executes commands. The worker needs `sh`, and access to the test's folder."""

import time
from collections.abc import Callable
from pathlib import Path

import pytest
from msgspec.structs import replace

from regress.model import Case, Outcome
from regress.suite.adhoc import command_case
from regress.testing.contract import Run, RunnerContract, outcomes

MakeCase = Callable[..., Case]


class CommandRunnerContract(RunnerContract):
    @pytest.fixture
    def case(self, tmp_path: Path) -> MakeCase:
        return lambda line, **fields: replace(command_case(line, cwd=tmp_path), **fields)

    @pytest.mark.parametrize(
        ("line", "outcome"), [("true", Outcome.PASS), ("exit 3", Outcome.FAIL), ("kill -SEGV $$", Outcome.CRASH)]
    )
    def test_the_ending_gives_the_outcome(self, run: Run, case: MakeCase, line: str, outcome: Outcome) -> None:
        assert outcomes(run(case(line), 2)) == [outcome] * 2

    def test_a_hit_keeps_what_was_printed(self, run: Run, case: MakeCase) -> None:
        (attempt,) = run(case(r"echo to-out; printf 'to-err \377\n' >&2; exit 1"))
        assert "to-out" in attempt.results[0].log
        assert "to-err" in attempt.results[0].log

    def test_a_missing_program_is_no_hit(self, run: Run, case: MakeCase) -> None:
        (attempt,) = run(case("true; ./no-such-program"))
        assert attempt.results[0].outcome is Outcome.ERROR

    def test_each_attempt_gets_its_seed_folder_and_variables(self, run: Run, case: MakeCase, tmp_path: Path) -> None:
        attempts = run(case('echo "$REGRESS_SEED $GREETING" >> seen', env={"GREETING": "héllo  you"}), 3)
        assert (tmp_path / "seen").read_text().splitlines() == [f"{each.seed} héllo  you" for each in attempts]

    def test_words_in_a_list_reach_the_program_unchanged(self, run: Run, case: MakeCase, tmp_path: Path) -> None:
        words = ["a  b", "$HOME", "'; exit 1", "*"]
        run(case(["sh", "-c", r'printf "%s\n" "$@" > seen', "sh", *words]))
        assert (tmp_path / "seen").read_text().splitlines() == words

    def test_a_command_that_reads_gets_no_input(self, run: Run, case: MakeCase) -> None:
        assert outcomes(run(case("cat", timeout=10))) == [Outcome.PASS]

    def test_a_hang_is_a_timeout_and_its_children_end(self, run: Run, case: MakeCase, tmp_path: Path) -> None:
        (attempt,) = run(case("while :; do echo >> beats; sleep 0.05; done & wait", timeout=1))
        assert outcomes([attempt]) == [Outcome.TIMEOUT]
        assert "had to be killed" not in attempt.results[0].message, "the runner must keep to the timeout itself"
        beats = (tmp_path / "beats").read_text()
        time.sleep(0.3)
        assert (tmp_path / "beats").read_text() == beats
        assert outcomes(run(case("true"))) == [Outcome.PASS]
