"""Kills a real regress in the middle of its work, and looks at what is left. The benchmark uses it too."""

import contextlib
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# It leaves a child behind, and notes its seed and the time as the last thing that it does.
REPRODUCER = """sleep 600 >/dev/null 2>&1 &
sleep 0.01
echo "$REGRESS_SEED $(date +%s.%N)" >> "$TRIAL/finished"
[ "$(cat broken 2>/dev/null)" != 1 ] || [ $((REGRESS_SEED % 2)) = 0 ]
"""
RUN_ATTEMPTS, GATE_CASES, COMMITS, CULPRIT = 150, 3, 16, 11


@dataclass
class Trial:
    stored_at_kill: int
    oldest_loss: float  # How long before the kill the earliest missing attempt had finished.
    intact: bool
    survivors: list[str]
    completed: bool
    counted_twice: int
    builds_repeated: int


def _suite(folder, cases):
    (folder / "reproducer.sh").write_text(REPRODUCER)
    (folder / "s.toml").write_text(
        f'[[cases]]\nname = "c"\ncommand = "sh reproducer.sh"\nparams.n = {list(range(cases))}'
    )


def _run(folder):
    _suite(folder, 1)
    return ["run", "s.toml", "-n", str(RUN_ATTEMPTS)], [], lambda report: report["results"][0]["runs"] == RUN_ATTEMPTS


def _gate(folder):
    _suite(folder, GATE_CASES)
    (folder / "regress.toml").write_text('toolchains.a.env.X = "1"\ntoolchains.b.env.X = "2"')
    return ["gate", "s.toml", "--baseline", "a", "--candidate", "b"], [], lambda report: report["decision"] == "accept"


def _bisect(folder):
    _suite(folder, 1)

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, "-C", folder / "repo", *words], text=True).strip()

    (folder / "repo").mkdir()
    git("init", "-q")
    for number in range(COMMITS):
        (folder / "repo/broken").write_text(str(int(number >= CULPRIT)))
        git("add", ".")
        git("commit", "-q", "--allow-empty", "-m", str(number))
    culprit = git("rev-parse", f"HEAD~{COMMITS - 1 - CULPRIT}")
    build = 'sleep 0.05; echo "$(git rev-parse HEAD) $(date +%s.%N)" >> "$TRIAL/built"'
    words = ["bisect", "git", "--repo", "repo", "--good", f"HEAD~{COMMITS - 1}", "--bad", "HEAD", "--build", build]
    words += ["--confidence", "99.9%"]
    return words, ["--", "sh", str(folder / "reproducer.sh")], lambda report: report["culprits"] == [culprit]


COMMANDS = {"run": _run, "gate": _gate, "bisect": _bisect}


def notes(path):
    """Each line's word, with its time."""
    lines = path.read_text().splitlines() if path.exists() else []
    return [(words[0], float(words[1])) for words in map(str.split, lines) if len(words) == 2]


def processes_of(folder):
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"TRIAL={folder}\0".encode() in environ.read_bytes():
                found.append(environ.with_name("cmdline").read_text().replace("\0", " "))
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)


def query(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "h.db")) as database:
        made = database.execute("SELECT count(*) FROM sqlite_master WHERE name = 'attempts'").fetchone()[0]
        return [row[0] for row in database.execute(statement)] if made or "PRAGMA" in statement else []


def start(folder, words):
    env = {**os.environ, "TRIAL": str(folder), "REGRESS_DB": "h.db", "REGRESS_CACHE": str(folder / "cache")}
    return subprocess.Popen(
        [sys.executable, "-m", "regress", *words],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def kill_and_resume(kind, folder, rng, wait):
    """`wait` returns at the moment for the kill."""
    words, command, is_right = COMMANDS[kind](folder)
    words += ["--json", "-j", str(rng.choice([1, 2])), "--seed", str(rng.randrange(1000))]
    with start(folder, words + command) as victim:
        wait(victim)
        killed = time.time()
        with contextlib.suppress(ProcessLookupError):
            rng.choice([os.kill, os.killpg])(victim.pid, signal.SIGKILL)
    wait_until(lambda: not processes_of(folder), seconds=10)
    survivors = processes_of(folder)
    intact = query(folder, "PRAGMA integrity_check") == ["ok"]
    stored = set(map(str, query(folder, "SELECT seed FROM attempts")))
    losses = [killed - moment for seed, moment in notes(folder / "finished") if seed not in stored]
    # A build that ended in the instant of the kill could not be noted.
    built = {commit for commit, moment in notes(folder / "built") if moment < killed - 0.25}
    # Killed before it had opened its run, there is nothing to resume.
    resume = ["--resume"] if query(folder, "SELECT id FROM runs") else []
    with start(folder, words + resume + command) as successor:
        report = json.load(successor.stdout)
    seeds = query(folder, "SELECT seed FROM attempts")
    return Trial(
        stored_at_kill=len(stored),
        oldest_loss=max([0.0, *losses]),
        intact=intact,
        survivors=survivors,
        completed=successor.returncode == 0 and is_right(report) and len(query(folder, "SELECT id FROM runs")) == 1,
        counted_twice=len(seeds) - len(set(seeds)),
        builds_repeated=sum(commit in built for commit, moment in notes(folder / "built") if moment > killed),
    )
