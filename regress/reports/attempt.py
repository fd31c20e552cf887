"""The reports of `show` and `replay`."""

import shlex
from datetime import datetime
from typing import Any

from regress.db.reading import StoredAttempt
from regress.errors import ExitCode
from regress.model import HITS, NO_TOOLCHAIN, Command, Launch, Outcome, Result, StaticCheck
from regress.rates.replaying import Replay
from regress.reports.document import Block, Code, Heading, Report, Table, Text, Tone
from regress.reports.rates import SIMULATOR_NOTE, runner_label, toolchain_line


def show_report(stored: StoredAttempt) -> Report:
    request, attempt = stored.job.request, stored.attempt
    result = attempt.results[0]
    data = _data(stored, result) | {
        "run": stored.run,
        **stored.origin.as_json(),
        "number": attempt.number,
        "tests": attempt.tests,
        "finished": attempt.finished,
        "seconds": attempt.seconds,
        "device": attempt.device,
        "artifact": request.blobs.get("artifact"),
        "env": request.env,
        "definition": request.case,
        "toolchain_details": request.toolchain,
    }
    blocks = [
        _title(f"Attempt {stored.id}", result),
        Table(("Field", "Value"), _provenance(stored)),
        *_evidence(result),
    ]
    if attempt.seconds and not request.is_imported:
        blocks += [
            Text("To run it again with the same seed:", "quiet"),
            Code(f"regress replay {stored.id}", "sh"),
        ]
    return Report(data, blocks)


def replay_report(replay: Replay) -> Report:
    stored, result = replay.original, replay.result
    before = stored.attempt.results[0].outcome
    blocks = [
        _title(f"Replay of attempt {stored.id}, seed {stored.attempt.seed}", result),
        *_evidence(result),
    ]
    if replay.is_same:
        blocks.append(Text("The result is the same as the stored one."))
    else:
        blocks.append(Text(f"The result differs from the stored one, whose outcome was {before}.", "warning"))
    if models := replay.simulator_models:
        text = "The simulator's model differs: the attempt was made by version {}, and this is version {}. "
        blocks.append(Text(text.format(*models) + "So the same seed may give another result.", "warning"))
    if stored.job.simulated:
        blocks.append(Text(SIMULATOR_NOTE, "quiet"))
    elif not replay.is_same:
        blocks.append(Text("Outside the simulator, the same seed need not give the same result.", "quiet"))
    data = {"same": replay.is_same, "model_differs": replay.simulator_models is not None}
    return Report(_data(stored, result) | data, blocks, _exit_code(result))


def _exit_code(result: Result) -> ExitCode:
    if result.outcome in HITS:
        return ExitCode.FINDING
    if result.machine_fault:
        return ExitCode.BROKEN
    return ExitCode.OK if result.outcome is Outcome.PASS else ExitCode.NO_ANSWER


def _data(stored: StoredAttempt, result: Result) -> dict[str, Any]:
    request = stored.job.request
    return {
        "attempt": stored.id,
        "case": request.case.id,
        **({"test": result.test} if result.test else {}),
        "toolchain": request.toolchain.name,
        "runner": request.runner,
        "simulated": stored.job.simulated,
        "seed": stored.attempt.seed,
        "outcome": result.outcome,
        "runs": result.runs,
        "hits": result.hits,
        "signature": result.signature,
        "message": result.message,
        "metrics": result.metrics,
        "evidence": result.evidence,
        "log": result.log,
    }


def _title(what: str, result: Result) -> Heading:
    tone: Tone = "bad" if result.outcome in HITS else "warning"
    if result.outcome is Outcome.PASS:
        tone = "good"
    return Heading(f"{what}: {result.outcome}", tone)


def _provenance(stored: StoredAttempt) -> list[tuple[str | Text, ...]]:
    request, attempt, origin = stored.job.request, stored.attempt, stored.origin
    toolchain, body, result, device = request.toolchain, request.case.body, attempt.results[0], attempt.device
    when = datetime.fromtimestamp(attempt.finished).astimezone().isoformat(" ", "seconds")
    name = "" if toolchain == NO_TOOLCHAIN else toolchain.name
    fields = {
        "case": request.case.id,
        "test": result.test,
        "test filter": ", ".join(attempt.tests),
        "signature": result.signature,
        "hits/runs": f"{result.hits}/{result.runs}" if result.k_of_n else "",
        "suite": request.case.source,
        "file": result.evidence.get("file"),
        **_what_ran(body),
        "artifact": request.blobs.get("artifact"),
        "toolchain": toolchain_line(toolchain) if toolchain.compiler else name,
        "flags": shlex.join(toolchain.flags),
        "launcher": shlex.join(toolchain.launcher),
        "runner": runner_label(stored.job),
        "settings": _pairs(toolchain.runner_settings.get(request.runner, {})),
        "host": device.host,
        "device": f"{device.id} {device.model} {_pairs(device.details)}".strip(),
        "variables": _pairs(request.env),
        "seed": str(attempt.seed),
        "metrics": _pairs(result.metrics),
        "run": f"{stored.run}, {when}, {attempt.seconds:.3g} s",
        "commit": f"{origin.commit}, with uncommitted changes" if origin.dirty else origin.commit,
        "CI job": origin.ci_url,
    }
    return [(name, value) for name, value in fields.items() if isinstance(value, str) and value]


def _what_ran(body: Command | Launch | StaticCheck) -> dict[str, str]:
    if isinstance(body, Command):
        program = shlex.join([body.program.path, *body.program.flags]) if body.program else ""
        line = body.line if isinstance(body.line, str) else shlex.join(body.line)
        return {"program": program, "command": line, "folder": body.cwd}
    return {"kernel": shlex.join([body.kernel.path, *body.kernel.flags])}


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={shlex.quote(str(value))}" for name, value in values.items())


def _evidence(result: Result) -> list[Block]:
    blocks: list[Block] = [Code(result.message)] if result.message else []
    return [*blocks, Heading("Log"), Code(result.log)] if result.log else blocks
