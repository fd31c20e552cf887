import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from regress import processes
from regress.outputs.capture import CAPTURE_BYTES, Capture, run_child
from regress.processes import start_child


def shell(line, timeout=60, **keys):
    return run_child(["sh", "-c", line], os.environ, timeout, **keys)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def all_die(pids):
    deadline = time.monotonic() + 20
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not any(map(is_alive, pids))


@pytest.fixture(autouse=True)
def short_linger(monkeypatch):
    monkeypatch.setattr("regress.outputs.capture.LINGER_SECONDS", 0.4)


@pytest.fixture(params=["pidfd", "polling"])
def either_way_of_waiting(request, monkeypatch):
    if request.param == "polling":
        monkeypatch.delattr(os, "pidfd_open", raising=False)


@pytest.mark.usefixtures("either_way_of_waiting")
class TestEnding:
    def test_both_outputs_come_in_order_and_there_is_no_input(self):
        assert shell("echo a; cat; echo b >&2; echo c; exit 3")[:3] == (3, False, "a\nb\nc\n")

    def test_a_timeout_asks_first(self):
        ending = shell("trap 'echo flushed; exit 0' TERM; sleep 600 & wait", timeout=1)
        assert (ending.timed_out, ending.output) == (True, "flushed\n")

    def test_a_timeout_kills_a_whole_group_that_ignores_sigterm_and_nothing_else(self):
        with subprocess.Popen(["sleep", "600"]) as bystander:
            ending = shell("trap '' TERM; sleep 600 & echo $$ $!; exec >&- 2>&-; wait", timeout=1)
            assert bystander.poll() is None
            bystander.kill()
        assert (ending.status, ending.timed_out) == (-signal.SIGKILL, True)
        assert all_die(ending.output.split())

    def test_children_left_behind_are_killed_and_do_not_hold_the_attempt_open(self):
        ending = shell("sleep 600 & echo $!", timeout=600)
        assert (ending.status, ending.timed_out) == (0, False)
        assert all_die([int(ending.output)])


def test_a_writer_that_left_the_group_does_not_hold_the_attempt_open():
    ending = shell("setsid yes & sleep 0.1", timeout=600)
    assert (ending.status, ending.cut_short) == (0, True)


@pytest.mark.parametrize("rest", ["; echo done", " > /dev/null 2>&1 & sleep 0.2"])
def test_a_descendant_in_a_group_of_its_own_is_killed(tmp_path, rest):
    shell(f"timeout 600 sh -c 'echo $$ > pid; exec sleep 600'{rest}", timeout=0.5, cwd=str(tmp_path))
    assert all_die([int((tmp_path / "pid").read_text())])


def test_a_slow_filter_is_waited_for_though_a_server_holds_its_input():
    line = "exec > >(sleep 0.6; cat); sleep 600 & echo late"
    ending = run_child(["bash", "-c", line], os.environ, 60)
    assert (ending.output, ending.cut_short) == ("late\n", False)


def test_reading_the_output_does_not_count_towards_the_timeout():
    pauses = iter([1.5])
    ending = shell("head -c 300000 /dev/zero", timeout=1.4, on_output=lambda _: time.sleep(next(pauses, 0)))
    assert (ending.status, ending.timed_out) == (0, False)


def test_the_group_dies_when_the_caller_is_interrupted():
    pids = []

    def interrupt(chunk):
        pids.extend(chunk.decode().split())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shell("sleep 600 & echo $$ $!; wait", on_output=interrupt)
    assert all_die(pids)


def test_signals_are_as_in_a_fresh_shell_and_no_core_is_written():
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    try:
        status = run_child(["cat", "/proc/self/status"], os.environ, 60).output
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
    masks = dict(line.split(":\t", 1) for line in status.splitlines() if line.startswith("Sig"))
    standard_signals = 2**31 - 1
    assert int(masks["SigBlk"], 16) == int(masks["SigIgn"], 16) & standard_signals == 0
    assert shell("ulimit -c").output == "0\n"


def test_the_folder_is_the_childs_alone_and_no_descriptor_leaks(tmp_path):
    here, descriptors = os.getcwd(), os.listdir("/proc/self/fd")
    assert shell("pwd -P", cwd=str(tmp_path)).output == f"{tmp_path.resolve()}\n"
    with pytest.raises(FileNotFoundError):
        run_child(["./absent"], os.environ, 60, cwd=str(tmp_path))
    assert (os.getcwd(), os.listdir("/proc/self/fd")) == (here, descriptors)


def test_a_long_lived_child_is_started_and_ended_on_its_own():
    child = start_child(["sleep", "600"], os.environ, {})
    assert not child.wait(0.01)
    assert child.end(processes.KILL_GRACE_SECONDS) == child.end() == -signal.SIGTERM


def test_a_capture_keeps_the_start_and_the_end():
    data, capture = b"".join(b"%07d\n" % line for line in range(100_000)), Capture()
    for start in range(0, len(data), 999):
        capture.add(data[start : start + 999])
    gap = f"\n[... {len(data) - 2 * CAPTURE_BYTES:,} bytes left out ...]\n"
    assert capture.text() == data[:CAPTURE_BYTES].decode() + gap + data[-CAPTURE_BYTES:].decode()


WATCHDOG = """
import os, threading, time
from regress import processes
from regress.outputs.capture import run_child

spawn, spawned = os.posix_spawn, threading.Event()

def slow_spawn(*args, **keys):
    pid = spawn(*args, **keys)
    print(pid, flush=True)
    spawned.set()
    time.sleep(0.2)
    return pid

def watch():
    spawned.wait()
    processes.kill_children()
    time.sleep(0.2)
    os._exit(0)

os.posix_spawn = slow_spawn
threading.Thread(target=watch).start()
while True:
    print(run_child(["sleep", "600"], os.environ, 600), flush=True)
"""


def test_a_watchdog_catches_a_child_that_is_just_starting_and_none_follows_or_is_reported():
    printed = subprocess.run([sys.executable, "-c", WATCHDOG], capture_output=True, text=True, timeout=60).stdout
    assert printed.strip().isdigit()
    assert not is_alive(int(printed))
