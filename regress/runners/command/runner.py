"""The `command` runner: a reproducer or a test program, run as it is and judged by what it prints."""

import errno
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import cast

from regress.errors import InputError, suggestion
from regress.model import Case, Command, Outcome, Request, Result, Toolchain, Turn
from regress.outputs.base import Invocation, OutputReader
from regress.outputs.capture import READING_SECONDS, ChildExit, run_child
from regress.outputs.conclusion import conclude
from regress.outputs.exit_status import exit_status
from regress.outputs.files import read_result_file
from regress.outputs.patterns import CountReader, PatternReader, check_patterns
from regress.outputs.reading import ParseState
from regress.outputs.rocjitsu import RocjitsuReader, asks_for_race_detector
from regress.outputs.scanner import Scanner
from regress.patterns import SlowPatternError
from regress.processes import find_program
from regress.runners.base import Runner
from regress.runners.command.executable import line_of
from regress.runners.command.machine import OutsideKills, missing_gpu
from regress.runners.command.prerequisites import SHELL, check_command, unmet_needs
from regress.runners.command.result_files import RESULTS_FOLDER, ResultFiles, result_files
from regress.runners.command.selection import FILTER_CHARACTERS, TestSelection

SKIP_STATUS = "REGRESS_SKIP_STATUS"  # `bisect git` sets it to the exit status that marks an untestable commit.
LOCK_WAIT_SECONDS = 10.0  # Added to the timeout while waiting for a shared result file. The engine allows 20.
COMMANDS_KEPT = 256  # Each holds a copy of the environment.

_PASSED = Result(Outcome.PASS)


class CommandRunner(Runner):
    name = "command"

    def __init__(self, readers: Sequence[OutputReader] | None = None) -> None:
        """With no `readers`, it takes those of all plugins when it first needs them."""
        self._readers = readers
        self._prepared: dict[int, _PreparedCommand] = {}
        self._reader_of: dict[str, dict[str, str]] = {}  # For each case, the reader that found each of its tests.

    def accepts(self, case: Case) -> bool:
        return isinstance(case.body, Command)

    def volunteers(self, case: Case, toolchain: Toolchain) -> bool:
        return True

    def uses_gpu(self, case: Case) -> bool:
        return cast(Command, case.body).gpu and not case.simulate

    def simulates(self, request: Request) -> bool:
        return request.case.simulate

    def prepare(self, request: Request) -> Request | Result:
        command = cast(Command, request.case.body)
        env = os.environ | request.env
        self._readers_for(command)
        check_patterns(command)
        if command.needs and (needed := unmet_needs(command.needs, command.cwd, env)):
            return Result(Outcome.SKIP, message=needed)
        check_command(command, request.toolchain.launcher, env)
        asks_for_race_detector(request.toolchain.launcher, command.cwd)
        if request.case.simulate:
            _simulation_variables(request, env)  # Refuses bad settings, and a host that cannot simulate.
        return request

    def run(self, request: Request, turn: Turn) -> list[Result]:
        prepared = self._prepared.get(id(request))  # The entry keeps its request alive, so the id is unique.
        if prepared is None:
            prepared = self._prepared_for(request)
        return prepared.run(turn)

    def _prepared_for(self, request: Request) -> "_PreparedCommand":
        for prepared in self._prepared.values():
            if prepared.request == request:
                return prepared
        if len(self._prepared) >= COMMANDS_KEPT:
            del self._prepared[next(iter(self._prepared))]
        readers = self._readers_for(cast(Command, request.case.body))
        prepared = self._prepared[id(request)] = _PreparedCommand(
            request, readers, self._reader_of.setdefault(request.case.id, {})
        )
        return prepared

    def _readers_for(self, command: Command) -> list[OutputReader]:
        if self._readers is None:
            from regress.plugins.manager import output_readers

            self._readers = list(output_readers().values())
        known = {reader.name: reader for reader in self._readers}
        for name in command.readers or ():
            if name not in known:
                raise InputError(f"readers: there is no reader {name!r}; {suggestion(name, known)}")
        return [reader for name, reader in known.items() if command.readers is None or name in command.readers]


def _simulation_variables(request: Request, env: dict[str, str]) -> dict[str, str]:
    from regress.runners.command.simulation import simulation_variables

    return simulation_variables(request.toolchain, request.case.races, env)


class _SpawnArguments:
    """An invocation, as the arguments of `posix_spawn`."""

    def __init__(self, invocation: Invocation, request: Request) -> None:
        command, line, launcher = cast(Command, request.case.body), invocation.line, request.toolchain.launcher
        self.argv = (*launcher, SHELL, "-c", line) if isinstance(line, str) else (*launcher, *line)
        self.env = {os.fsencode(name): os.fsencode(value) for name, value in invocation.env.items()}
        self.program = find_program(self.argv[0], invocation.env.get("PATH"), command.cwd)
        if command.program and not launcher:  # A failed assert prints this name, and the path differs with each build.
            self.argv = (command.line[0], *self.argv[1:])


class _PreparedCommand:
    """Runs the attempts of one request. What they have in common is worked out once."""

    def __init__(self, request: Request, readers: list[OutputReader], reader_of: dict[str, str]) -> None:
        self.request = request
        self._command = command = cast(Command, request.case.body)
        self._patterns = PatternReader(command)
        self._readers = [*readers, self._patterns, *([CountReader(command.count)] if command.count else [])]
        inherited = {name: value for name, value in os.environ.items() if name not in request.case.unset_env}
        env = inherited | request.env | {"PWD": command.cwd}
        if request.case.simulate:
            env |= _simulation_variables(request, env)
        self._invocation = Invocation(line_of(request), env)
        for reader in readers:
            self._invocation = reader.prepare(self._invocation)
        self._start = _SpawnArguments(self._invocation, request)
        self._detects_races = asks_for_race_detector(request.toolchain.launcher, command.cwd)
        self._silence_passes = not (command.pass_on or command.count or command.results or self._detects_races)
        self._under_timeout = bool(re.search(r"(^|[\s;&|(/])timeout\s+[-\d$\"]", " ".join(self._start.argv)))
        self._outside_kills = OutsideKills()
        self._reader_of = reader_of
        self._filter_works = True
        self._selection = TestSelection(request.case.only_tests, reader_of) if request.case.only_tests else None
        self._scanner: Scanner | None = None

    def run(self, turn: Turn) -> list[Result]:
        if self._selection and not turn.tests:
            return self._selection.run(lambda reader, tests: self._run(self._filtered(reader, tests), turn.seed))
        start = self._narrowed(turn.tests) if turn.tests and self._filter_works else self._start
        results = self._run(start, turn.seed)
        if start is not self._start and not any(result.hits for result in results):
            # A script may deal its tests into shards after our filter, which then moves them to another shard.
            self._filter_works = set(turn.tests) <= {result.test for result in results}
        return self._selection.selected(results) if self._selection else results

    def _run(self, start: _SpawnArguments, seed: int) -> list[Result]:
        start.env[b"REGRESS_SEED"] = b"%d" % seed
        try:
            if self._command.results is None:
                results = self._attempt(start, self.request.case.timeout, None)
            else:
                results = self._attempt_with_files(start, self._command.results, seed)
        except SlowPatternError as error:
            return [Result(Outcome.ERROR, message=str(error))]
        all_hit = all(result.hits for result in results)
        if all_hit and self._missing_gpu:
            return [Result(Outcome.ERROR, message=self._missing_gpu, log=results[0].log, machine_fault=True)]
        return results

    @cached_property
    def _missing_gpu(self) -> str | None:
        return missing_gpu(self.request)

    def _attempt_with_files(self, start: _SpawnArguments, results: str, seed: int) -> list[Result]:
        """If waiting for a shared result file leaves the attempt too little time, that is an error and no hang."""
        timeout = self.request.case.timeout
        deadline = time.monotonic() + timeout + LOCK_WAIT_SECONDS
        env = self._invocation.env | {"REGRESS_SEED": str(seed)}
        with suppress(TimeoutError), result_files(results, self._command.cwd, env, timeout) as files:
            start.env.update({name.encode(): os.fsencode(value) for name, value in files.variables.items()})
            allowed = min(timeout, deadline - time.monotonic())
            found = self._attempt(start, allowed, files)
            if allowed == timeout or time.monotonic() < deadline:
                return found
        message = f"other attempts kept {results} busy; have the command write under ${RESULTS_FOLDER}, or use -j 1"
        return [Result(Outcome.ERROR, message=message)]

    def _narrowed(self, tests: tuple[str, ...]) -> _SpawnArguments:
        """Only the reader that found these tests may add a filter. Another framework's would select nothing."""
        # The tests after a crash have never been seen, and are most likely the same framework's.
        finders = {self._reader_of[test] for test in tests if test in self._reader_of} or set(self._reader_of.values())
        return self._filtered(finders.pop(), tests) if len(finders) == 1 else self._start

    def _filtered(self, framework: str, tests: tuple[str, ...]) -> _SpawnArguments:
        if self._command.pass_on or self._command.count:  # A test left out may be the one that prints the line.
            return self._start
        for reader in self._readers:
            if reader.name == framework and sum(map(len, tests)) + len(tests) <= FILTER_CHARACTERS:
                return _SpawnArguments(reader.narrow(self._invocation, tests), self.request)
        return self._start

    def _attempt(self, start: _SpawnArguments, timeout: float, files: ResultFiles | None) -> list[Result]:
        self._scanner = None
        run = partial(run_child, start.argv, start.env, timeout, cwd=self._command.cwd, program=start.program)
        if self.request.case.simulate:
            return self._simulated_attempt(run, start, timeout, files)
        try:
            ending = run(self._feed)
        except OSError as error:
            return [_not_started(start.argv[0], error)]
        return self._results_of(ending, files)

    def _simulated_attempt(
        self, run: Callable[..., ChildExit], start: _SpawnArguments, timeout: float, files: ResultFiles | None
    ) -> list[Result]:
        from regress.runners.command.simulated_results import simulated_results
        from regress.runners.command.simulation import run_simulated

        self._scanner = self._new_scanner()
        try:
            simulated = run_simulated(run, start.env, timeout, self._scanner)
        except OSError as error:
            return [_not_started(start.argv[0], error)]
        return simulated_results(self._results_of(simulated.ending, files), simulated, self.request.case)

    def _results_of(self, ending: ChildExit, files: ResultFiles | None) -> list[Result]:
        ending = ending._replace(under_timeout=self._under_timeout)
        if no_verdict := self._without_verdict(ending):
            return [no_verdict]
        if (
            self._scanner is None
            and self._silence_passes
            and not (ending.status or ending.timed_out or ending.cut_short)
        ):
            return [_PASSED]
        if str(ending.status) == self.request.env.get(SKIP_STATUS) and not ending.timed_out:
            message, evidence = f"exit {ending.status}: cannot be tested", {"exit_status": ending.status}
            return [Result(Outcome.SKIP, message=message, log=ending.output, evidence=evidence)]
        scanner = self._scanner or self._new_scanner()
        state = scanner.finish(exit_status(ending))
        self._reader_of.update(state.reader_of)
        written = self._read_files(files, state, ending) if files else []
        return conclude(state, ending, written=written, if_passing=self._missing_output(scanner))

    def _without_verdict(self, ending: ChildExit) -> Result | None:
        """An `error`, if the way in which the attempt ended says nothing about the program."""
        if ending.status and (cause := self._outside_kills.cause_of(ending)):
            return Result(Outcome.ERROR, message=cause, log=ending.output, machine_fault=True)
        has_patterns = self._patterns.markers or self._command.count
        if ending.timed_out and has_patterns and ending.reading_seconds > READING_SECONDS:
            message = "matching the case's patterns held the program up until its timeout; simplify them, or print less"
            return Result(Outcome.ERROR, message=message, log=ending.output)
        return None

    def _feed(self, chunk: bytes) -> None:
        if self._scanner is None:
            self._scanner = self._new_scanner()
        self._scanner.feed(chunk)

    def _new_scanner(self) -> Scanner:
        return Scanner(self._readers, self._patterns.metric_owners)

    def _missing_output(self, scanner: Scanner) -> Result | None:
        if self._command.pass_on and (missing := scanner.copy_of(self._patterns).missing):
            return Result(Outcome.FAIL, message=f"no line matches pass_on {missing[0].pattern!r}")
        if self._command.count and CountReader.name not in scanner.state.recognised:
            return Result(Outcome.ERROR, message=f"no line matches count {self._command.count!r}")
        if self._detects_races and RocjitsuReader.name not in scanner.state.recognised:
            return Result(Outcome.ERROR, message="rocjitsu's race detector saw no kernel dispatch")
        return None

    def _read_files(self, files: ResultFiles, state: ParseState, ending: ChildExit) -> list[Result]:
        """A missing or damaged file is an error, unless the command failed, which says more."""
        results = []
        try:
            if not (paths := files.fresh()):
                raise InputError(f"the command did not write its result file {self._command.results}")
            for path in paths:
                if (written := read_result_file(path, self._readers)) is None:
                    raise InputError(f"{path}: no reader knows the format of this result file")
                state.recognised.update(written.recognised)
                state.nothing_ran = state.nothing_ran or written.nothing_ran
                for source in written.case.assertions:
                    state.case.note_assertion(source)
                results += written.test_results()
                results += [written.case.result()] if written.case.went_wrong else []
        except InputError as error:
            state.case.evidence["result_file"] = str(error)
            excused = ending.status or ending.timed_out or state.case.skipped or state.case.went_wrong
            return [] if excused else [Result(Outcome.ERROR, message=str(error))]
        return results


def _not_started(program: str, error: OSError) -> Result:
    advice = "; a script needs a first line such as #!/bin/sh" if error.errno == errno.ENOEXEC else ""
    status = 127 if isinstance(error, FileNotFoundError) else 126
    message = f"cannot start {program}: {error.strerror}{advice}"
    return Result(Outcome.ERROR, message=message, evidence={"exit_status": status})
