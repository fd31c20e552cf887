"""Outside tools that the tests use. They come from conda-forge, so they need no root, and are kept for later runs."""

import asyncio
import subprocess

import rattler
from filelock import FileLock

from regress.cache import cache_folder
from regress.model import digest_of


def installed(package):
    """The prefix that holds the package."""
    prefix = cache_folder("test-tools") / package
    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / "complete").exists():
            solving = rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
            asyncio.run(rattler.install(asyncio.run(solving), prefix, cache_folder("packages"), show_progress=False))
            (prefix / "complete").touch()
    return prefix


def googletest_program(source):
    prefix = installed("gtest")
    program = cache_folder("test-tools") / f"{source.stem}-{digest_of(source.read_bytes())[:12]}"
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lgtest_main", "-lgtest"]
            command = ["c++", "-std=c++17", "-w", f"-I{prefix}/include", source, *libraries, "-o", program]
            subprocess.run(command, check=True)
    return program
