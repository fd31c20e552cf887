"""Makes a toolchain from a name alone, for imported results whose compiler regress never saw."""

import re

from regress.model import NO_TOOLCHAIN, Toolchain, digest_of


def label_toolchain(label: str | None) -> Toolchain:
    if label is None:
        return NO_TOOLCHAIN
    version = re.search(r"\d[\w.]*", label)
    return Toolchain(label, digest_of(["label", label]), version[0] if version else "")
