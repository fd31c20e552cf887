"""The parent of a worker process. It makes sure that nothing of the worker's session outlives the coordinator.

A worker cleans up after itself, but cannot do so once it is killed, or while native code holds its interpreter's lock.
"""

import contextlib
import os
import select
import signal
import sys
import threading
import time

EXIT_SECONDS = 5  # How long a worker has to kill its children and exit, once the coordinator's pipe has closed.
_SHELL_SIGNAL_BASE = 128


def kill_session(session: int) -> None:
    """Kills the process groups of a session, but never the caller's. A session's id is not reused while any lives."""
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session and (group := os.getpgid(pid)) != os.getpgrp():
                os.killpg(group, signal.SIGKILL)


def _kill_worker_after_hang_up(worker: int) -> None:
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    time.sleep(EXIT_SECONDS)
    os.kill(worker, signal.SIGKILL)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would print a traceback.
    worker = os.fork()
    if worker == 0:
        from regress.engine.worker import main as run_worker

        os.setpgid(0, 0)
        return run_worker()
    for number in (signal.SIGINT, signal.SIGTERM):  # When the whole tree gets one, this process must be the last to go.
        signal.signal(number, signal.SIG_IGN)
    os.close(sys.stdout.fileno())  # The coordinator learns of the worker's end when this pipe closes.
    threading.Thread(target=_kill_worker_after_hang_up, args=(worker,), daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    kill_session(os.getpid())
    os._exit(status if status >= 0 else _SHELL_SIGNAL_BASE - status)


if __name__ == "__main__":
    main()
