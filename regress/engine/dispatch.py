"""The former home of `StopReason`."""

from regress.engine.policy import StopReason

Ending = StopReason
