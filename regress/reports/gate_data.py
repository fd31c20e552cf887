"""A gate's JSON, which is also stored with its run for the dashboard."""

from typing import Any

import msgspec

from regress.gate.follow_up import conditions_of_regressions
from regress.gate.summary import Row, SideSummary, Summary
from regress.model import Job


def gate_data(summary: Summary, settle_commands: list[str | None]) -> dict[str, Any]:
    return {
        "decision": summary.decision,
        "run": summary.run,
        "seed": summary.seed,
        "baseline": summary.baseline,
        "candidate": summary.candidate,
        "tolerance": summary.terms.tolerance,
        "stopped": summary.stopped or None,
        "warnings": summary.warnings,
        "results": [_row_data(*each) for each in zip(summary.rows, settle_commands, strict=True)],
        "conditions": [
            {"table": table, "explanations": explanations}
            for table, explanations in conditions_of_regressions(summary.rows).items()
        ],
    }


def _row_data(row: Row, settle_command: str | None) -> dict[str, Any]:
    baseline, candidate = row.jobs or (None, None)
    return {
        "case": row.case,
        **({"test": row.test} if row.test else {}),
        "change": row.ruling.change,
        "kind": row.ruling.kind,
        "reason": row.ruling.reason,
        "suspect": row.suspect,
        "baseline": _side_data(row.baseline, baseline),
        "candidate": _side_data(row.candidate, candidate),
        "skipped": row.ruling.exit_code is None,
        "identical_code": row.identical_code,
        "excluded_rise": row.excluded_rise,
        "runs_needed": row.runs_needed,
        "settle_command": settle_command,
        "example": row.example and {"message": row.example.message, "attempt": row.example.attempt},
        "notes": row.notes,
        "metrics": msgspec.to_builtins(row.metrics),
        "new_findings": row.new_findings,
        "fixed_findings": row.fixed_findings,
        "isa_diff": row.isa_diff,
    }


def _side_data(side: SideSummary, job: Job | None) -> dict[str, Any]:
    data = {
        "runs": side.rate.runs,
        "hits": side.rate.hits,
        "interval": [side.rate.low, side.rate.high],
        "interval_method": side.rate.method,
        "verdict": side.verdict,
        "attempts": side.attempts,
        "outcomes": side.outcomes,
        "signatures": side.signatures,
        "warnings": side.warnings,
    }
    if job is None:
        return data
    request = job.request
    return data | {
        "case": request.case.id,
        "toolchain": request.toolchain.name,
        "runner": request.runner,
        "simulated": job.simulated,
    }
