import json
import os
import random
import signal

import pytest

from tests.engine.killing import COMMANDS, kill_and_resume, notes, processes_of, query, start, wait_until


@pytest.mark.parametrize("kind", COMMANDS)
def test_after_a_kill_nothing_is_damaged_left_running_or_counted_twice(kind, tmp_path):
    rng = random.Random(kind)
    moment = rng.randrange(20, 50)

    def wait(victim):
        wait_until(lambda: len(notes(tmp_path / "finished")) >= moment or victim.poll() is not None)

    trial = kill_and_resume(kind, tmp_path, rng, wait)
    assert trial.stored_at_kill > 0
    assert (trial.intact, trial.survivors, trial.completed) == (True, [], True)
    assert (trial.counted_twice, trial.builds_repeated) == (0, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stores_what_has_finished_and_does_not_count_what_it_cut_off(tmp_path, number):
    line = "echo >> calls; [ $(wc -l < calls) -le 5 ] || { touch hung; sleep 600; }"
    with start(tmp_path, ["repeat", "--json", "--", "sh", "-c", line]) as regress:
        wait_until((tmp_path / "hung").exists)
        os.killpg(regress.pid, number)
        [row] = json.load(regress.stdout)["results"]
    assert (regress.returncode, row["outcomes"], row["interval_method"]) == (130, {"pass": 5}, "anytime")
    assert query(tmp_path, "SELECT outcome FROM attempts") == ["pass"] * 5
    assert query(tmp_path, "SELECT status FROM runs") == ["interrupted"]
    wait_until(lambda: not processes_of(tmp_path), seconds=10)
    assert processes_of(tmp_path) == []


def test_a_dead_worker_is_an_error_and_is_replaced(regress):
    line = "echo >> calls; [ $(wc -l < calls) != 2 ] || kill -KILL $PPID"
    done = regress("repeat", "-n", 4, "--json", "--", "sh", "-c", line)
    assert (done.code, done.json["results"][0]["outcomes"]) == (4, {"pass": 3, "error": 1})


def test_resume_is_explicit_and_refuses_changed_inputs(regress):
    assert "no `repeat` run to resume" in regress("repeat", "--resume", "--", "true").err
    assert regress("repeat", "-n", 4, "--max-runs", 1, "--", "true").code == 3
    changed = regress("repeat", "-n", 4, "--resume", "--", "false")
    assert (changed.code, "inputs have changed (cases)" in changed.err) == (2, True)
    resumed = regress("repeat", "-n", 4, "--resume", 1, "--json", "--", "true")
    assert (resumed.code, resumed.json["run"], resumed.json["results"][0]["runs"]) == (0, 1, 4)
