"""Made-up runs, stored through the same writer as real ones."""

import itertools
import time

from regress.db import writing
from regress.db.database import Database
from regress.model import (
    NO_TOOLCHAIN,
    Attempt,
    Case,
    Command,
    Device,
    Job,
    Kernel,
    Launch,
    Outcome,
    Request,
    Result,
    Toolchain,
    digest_of,
)

HOST = Device("host")
_OUTCOMES = {".": Outcome.PASS, "x": Outcome.FAIL, "s": Outcome.SKIP, "b": Outcome.BUILD_ERROR, "e": Outcome.ERROR}


def kernel_case(name="k", suite="s", **fields):
    params = fields.get("params", {})
    spelled = "[" + ",".join(f"{key}={value}" for key, value in params.items()) + "]" if params else ""
    body = Launch(Kernel("k.hip"), (1, 1, 1), (32, 1, 1), ())
    return Case(f"{suite}::{name}{spelled}", body, suite, name, source=f"/suites/{suite}.toml", **fields)


def command_case(name="c"):
    return Case(f"repeat::{name}", Command(("true",), "/"), "repeat", name)


def toolchain(version, name=None, **fields):
    fields = {"digest": digest_of([version, name]), "compiler": f"/llvm/{name or version}/clang"} | fields
    return Toolchain(name or f"llvm@{version}", version=str(version), **fields)


def result(letter, test="", **fields):
    signature = {"signature": "fail: wrong", "message": "wrong"} if letter == "x" else {}
    return Result(_OUTCOMES[letter], test, **(signature | fields))


def hits(count, runs=20):
    return "x" * count + "." * (runs - count)


class Store:
    def __init__(self, path):
        self.path = path
        self.database = Database(path, create=True)
        self.now = time.time() - 3600
        self._seeds = itertools.count(1000)

    def run(self, case, attempts, on=NO_TOOLCHAIN, *, runner=None, artifact="a", **given):
        """Each attempt is a letter, or a list of results. Each run is a second later than the one before."""
        runner = runner or ("command" if isinstance(case.body, Command) else "sim")
        blobs = {"artifact": artifact} if artifact else {}
        job = Job(Request(case, on, runner, blobs), given.get("side", on.name), simulated=runner == "sim")
        seeds, devices = iter(given.get("seeds", self._seeds)), itertools.cycle(given.get("devices", [HOST]))
        self.now += 1
        results = [(result(each),) if isinstance(each, str) else tuple(each) for each in attempts]
        columns = {"started": self.now, "status": given.get("status", "finished")} | given.get("origin", {})
        with self.database.writing() as connection:
            writer = writing.RunWriter(writing.add_run(connection, given.get("kind", "run"), 0, {}, **columns))
            writer.add_jobs(connection, [job])
            made = [
                Attempt(job.key, at, next(seeds), next(devices), self.now, 1, each, given.get("tests", ()))
                for at, each in enumerate(results)
            ]
            writer.add_attempts(connection, made)
