"""Real git repositories for the tests, made quickly through `git fast-import`."""

import hashlib
import subprocess
from pathlib import Path
from typing import NamedTuple

# The path of a search depends on how long builds and runs take, so a seed alone does not fix its answer.
SURE = ("--seed", "1", "--confidence", "99.99%")
# Hits in as many runs of a hundred as a file says.
FLAKY = "test $((REGRESS_SEED % 100)) -ge $(cat {})"


class Link(NamedTuple):
    """A submodule's pin."""

    commit: str


class Repo:
    def __init__(self, folder: Path):
        self.folder = folder
        self._stream, self._marks = [], 0
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        command = ["git", "-c", "protocol.file.allow=always", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, subject, files=None, *, branch="main", parent=None, merge=None):
        """Returns a mark, which `parent` and `merge` take. A file's text of None deletes it."""
        self._marks += 1
        self._stream += [f"commit refs/heads/{branch}", f"mark :{self._marks}"]
        self._stream += [f"committer Test <> {1_700_000_000 + self._marks} +0000", _data(subject)]
        self._stream += [f"{word} :{mark}" for word, mark in (("from", parent), ("merge", merge)) if mark]
        for name, text in (files if files is not None else {"counter": subject}).items():
            if isinstance(text, Link):
                self._stream.append(f"M 160000 {text.commit} {name}")
            else:
                self._stream.append(f"D {name}" if text is None else f"M 755 inline {name}\n{_data(str(text))}")
        return self._marks

    def line(self, count, changes, *, name="c", **place):
        """Commits `name`0 and on. `changes` has the files that some of them change, by number."""
        marks = []
        for number in range(count):
            marks.append(self.commit(f"{name}{number}", {name: number} | changes.get(number, {}), **place))
            place.pop("parent", None)
        return marks

    def finish(self):
        """Returns the commits by subject."""
        stream = "".join(f"{line}\n" for line in self._stream).encode()
        subprocess.run(["git", "fast-import", "--quiet"], cwd=self.folder, input=stream, check=True)
        self.git("checkout", "--quiet", "main")
        entries = (line.split(" ", 1) for line in self.git("log", "--all", "--format=%H %s").splitlines())
        self.ids = {subject: commit for commit, subject in entries}
        return self.ids

    def ends(self, good, bad="main"):
        return "bisect", "git", "--repo", self.folder, "--good", self.ids[good], "--bad", self.ids.get(bad, bad)


def linear(folder, count, changes):
    repo = Repo(folder)
    repo.line(count, changes)
    repo.finish()
    return repo


def modules(**urls):
    return "".join(f'[submodule "{path}"]\n\tpath = {path}\n\turl = {url}\n' for path, url in urls.items())


def fingerprint(folder):
    """Every file's bytes and time, git's own among them."""
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file: (hashlib.sha256(file.read_bytes()).digest(), file.stat().st_mtime_ns) for file in files}


def _data(text):
    return f"data {len(text.encode())}\n{text}"
