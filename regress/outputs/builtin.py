"""The readers that come with regress."""

from regress.outputs.base import OutputReader


def builtin_readers() -> list[OutputReader]:
    return []
