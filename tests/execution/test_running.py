import io
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
import threadpoolctl

from ssl_dask.errors import InputError, SubjectError
from ssl_dask.execution import (
    compute,
    graphs,
    map_items,
    memory,
    progress,
    resources,
    task_budget,
    tree_reduce,
)
from ssl_dask.execution.memory import MB


def run(function, items, *shared, task_bytes=1):
    return map_items(function, items, *shared, description="Trying [it]", task_bytes=task_bytes)


@pytest.mark.parametrize("most_tasks", [3, 100])
def test_items_keep_their_order_and_a_bad_one_gives_its_error(monkeypatch, most_tasks):
    def add(item, pair):
        if item == 4:
            raise SubjectError("p4", "bad")
        return [item, pair]

    monkeypatch.setattr(graphs, "MOST_TASKS", most_tasks)
    results = run(add, range(10), (len, "looks like a task"))
    assert str(results.pop(4)) == "p4: bad"
    assert results == [[n, (len, "looks like a task")] for n in range(10) if n != 4]


@pytest.mark.parametrize(("count", "fan_in"), [(1, 8), (8, 8), (9, 8), (26, 2), (26, 3)])
def test_a_tree_merges_every_part_in_order(count, fan_in):
    def join(*parts):
        assert len(parts) <= fan_in
        return "".join(parts)

    letters = "abcdefghijklmnopqrstuvwxyz"[:count]
    tree = tree_reduce(map(dask.delayed(str), letters), join, fan_in)
    assert compute(tree, description="", task_bytes=1) == (letters,)


def test_as_many_threads_run_as_fit(monkeypatch):
    def thread(_):
        time.sleep(0.01)
        return threading.get_ident()

    monkeypatch.setattr(memory, "_resident", lambda: 400 * MB)
    with resources(workers=4, memory_limit="1GB"):
        assert len(set(run(thread, range(16), task_bytes=10 * MB))) == 4
        assert len(set(run(thread, range(16), task_bytes=200 * MB))) == 2


def test_a_refusal_names_a_limit_that_is_enough(monkeypatch):
    monkeypatch.setattr(memory, "_resident", lambda: 400 * MB)
    with resources(memory_limit="1GB"), pytest.raises(InputError, match=r"about 1\.7 GB.* is 1 GB"):
        run(pytest.fail, ["ran"], task_bytes=800 * MB)
    with resources(memory_limit="1.7 GB"):
        assert run(str, [1], task_bytes=800 * MB) == ["1"]
        with pytest.raises(InputError, match="of memory"):
            compute(da.zeros(10**9), description="A large result", task_bytes=1)


def test_the_task_budget_follows_the_limit_and_settings_nest():
    with resources(workers=2, memory_limit="850MB"):
        assert task_budget() == 100 * MB
        with resources(workers=4):
            assert task_budget() == 50 * MB
        assert task_budget() == 100 * MB


@pytest.mark.parametrize(
    "bad", [{"workers": 0}, {"workers": 1.5}, {"memory_limit": "lots"}, {"memory_limit": "2"}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError, match="must be"), resources(**bad):
        pass


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("0::/seen/from/the/host", "", "memory.max", "anon"),
        ("5:cpu:/\n4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_container_limits_count(tmp_path, monkeypatch, membership, folder, limit, usage):
    (tmp_path / "own").write_text(membership)
    for group, value in ((tmp_path / folder, 90 * MB), (tmp_path / folder / "step", "max")):
        group.mkdir(parents=True, exist_ok=True)
        (group / limit).write_text(f"{value}\n")
        (group / "memory.stat").write_text(f"file {50 * MB}\n{usage} {20 * MB}\n")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available() == 70 * MB


def test_libraries_have_one_thread_inside_a_task_only():
    import SimpleITK

    def threads(_=None):
        pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        return pools, SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads()

    assert run(threads, [0]) == [({1}, 1)]
    with threadpoolctl.threadpool_limits(2):
        before = threads()
        assert run(threads, [0]) == [({1}, 1)]
        assert threads() == before


def test_a_task_may_compute_in_turn():
    with resources(workers=1):
        assert run(lambda n: sum(run(np.square, range(n))), [3, 4]) == [5, 14]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_and_not_in_a_log(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    run(str, range(3))
    shown = sys.stderr.getvalue()
    assert "Trying [it]" in shown if is_terminal else shown == ""
