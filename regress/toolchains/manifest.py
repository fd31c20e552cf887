"""Finds the commits that a compiler was built from, in its version line and in TheRock's manifest."""

import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from regress.errors import InputError
from regress.inputs import read_text
from regress.model import Pin, Record, Toolchain, digest_of
from regress.toolchains.install import Install

_MANIFEST = Path("share/therock/therock_manifest.json")


class _Submodule(Record):
    submodule_name: str
    submodule_path: str = ""
    submodule_url: str | None = None
    pin_sha: str | None = None


class _Manifest(Record):
    the_rock_commit: str | None = None
    submodules: list[_Submodule] = []


def with_commits(toolchain: Toolchain, install: Install) -> Toolchain:
    built_from = re.search(r"\((?:(\S+) )?(?:[^()]* )?([0-9a-f]{40})\b", install.version_line)
    if built_from and "feedstock" not in built_from[0]:  # conda-forge gives its recipe's commit, not LLVM's.
        toolchain = replace(toolchain, repository=built_from[1], commit=built_from[2])
    path = install.root / _MANIFEST
    if not path.is_file():
        return toolchain
    try:
        manifest = msgspec.json.decode(read_text(path), type=_Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not a TheRock manifest ({error}); unpack the tarball again") from error
    pins = (
        Pin(sub.submodule_name, sub.submodule_path, sub.submodule_url or "", sub.pin_sha) for sub in manifest.submodules
    )
    return replace(toolchain, manifest_commit=manifest.the_rock_commit, pins=tuple(pins))


def digest_with_manifest(toolchain: Toolchain) -> str:
    """Two nightlies can share a compiler and differ in their runtime or libraries, which only the pins show.

    The database migration that separates such toolchains computes the same digest from the stored record.
    """
    if not (toolchain.manifest_commit or toolchain.pins):
        return toolchain.digest
    pins = sorted([pin.path, pin.commit or ""] for pin in toolchain.pins)
    return digest_of([toolchain.digest, toolchain.manifest_commit, pins])
