"""Runs a long command, such as a build, so that it cannot outlive regress: not even after `kill -9`."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

# This shell leads the command's process group, and kills the group when the pipe from regress closes.
_GUARD = ("/bin/sh", "-c", "read _; kill -KILL 0")
_LOG_TAIL_BYTES = 16_384  # Enough for a compiler's last diagnostics.


def run_guarded(
    line: str | Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float | None = None,
    unset: Collection[str] = (),
) -> int:
    """Returns the exit status, or minus a signal. Raises `subprocess.TimeoutExpired`.

    A string goes to sh. The environment is this one, without `unset` and with `env`. All output goes to `log`.
    """
    argv = ["/bin/sh", "-c", line] if isinstance(line, str) else list(line)
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard, log.open("wb") as sink:
        try:
            return subprocess.run(
                argv,
                cwd=cwd,
                env={name: value for name, value in os.environ.items() if name not in unset} | dict(env),
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                process_group=guard.pid,
                timeout=timeout,
            ).returncode
        except (FileNotFoundError, PermissionError) as error:
            sink.write(f"{error.filename}: {error.strerror}\n".encode())
            return 127


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")
