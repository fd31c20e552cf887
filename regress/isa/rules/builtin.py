"""The rules that come with regress."""

from regress.isa.pipeline.rules import pipeline_rules
from regress.isa.rules.base import Rule
from regress.isa.rules.lds import LdsMissingBarrier, LdsReadAtBarrier, LdsUseBeforeWait, LdsWriteAtBarrier
from regress.isa.rules.matrix import MatrixUnderNarrowedExec
from regress.isa.rules.registers import RegisterUseBeforeWait
from regress.isa.synchronization.rules import synchronization_rules


def builtin_rules() -> list[Rule]:
    return [*memory_rules(), *pipeline_rules(), *synchronization_rules()]


def memory_rules() -> list[Rule]:
    """Waits, barriers and EXEC."""
    return [
        LdsReadAtBarrier(),
        LdsWriteAtBarrier(),
        LdsUseBeforeWait(),
        LdsMissingBarrier(),
        RegisterUseBeforeWait(),
        MatrixUnderNarrowedExec(),
    ]
