"""The ways in which a simulated launch ends early."""

from regress.model import Outcome


class Fault(Exception):
    """The message names the fault. The machine adds the instruction and the wave, where there is one."""

    outcome: Outcome
    place: str = ""


class Unsupported(Fault):
    """The simulator cannot say what the hardware would do, so the kernel is not blamed."""

    outcome = Outcome.ERROR


class Crash(Fault):
    outcome = Outcome.CRASH


class Hang(Fault):
    outcome = Outcome.TIMEOUT
