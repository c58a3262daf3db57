import operator
import os
import socket
from functools import partial

import numpy as np
import pytest

from alignflow.cluster import Cluster, connection
from alignflow.cluster.pool import add
from alignflow.errors import ClusterError, InputError

from servers import free_port


@pytest.fixture(params=["one thread", "threads", "processes"])
def cluster(request):
    if request.param == "processes":
        options = {"scheduler": request.getfixturevalue("workers").scale(2)}
    else:
        options = {"workers": 1 if request.param == "one thread" else 3}
    with Cluster(**options) as cluster:
        yield cluster


def test_map_keeps_order_and_sum_adds(cluster):
    assert cluster.map(operator.neg, range(7)) == [0, -1, -2, -3, -4, -5, -6]
    assert cluster.sum(partial(np.full, 2), range(7)).tolist() == [21, 21]
    with pytest.raises(ZeroDivisionError):
        cluster.map(partial(operator.truediv, 1), [1, 0])


def test_partial_results_add_by_position_and_by_key():
    assert add((1, {"a": [1, 2]}), (2, {"a": [3, 4], "b": 5})) == (3, {"a": [4, 6], "b": 5})


def test_a_local_cluster_has_worker_processes_with_the_memory_limit():
    with Cluster(1, "600MB") as cluster:
        assert cluster.result(cluster.submit(os.getpid)) != os.getpid()
        assert cluster.memory == 600_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "at least 1"),
        ({"worker_memory": "plenty"}, "not a size"),
        ({"worker_memory": "1MB"}, "too small"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "Leave them out"),
    ],
)
def test_impossible_clusters_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Cluster(**options)


def test_a_scheduler_that_is_absent_or_silent_is_an_error(monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            address = f"tcp://127.0.0.1:{port}"
            with pytest.raises(ClusterError, match=address), Cluster(scheduler=address) as cluster:
                cluster.map(abs, [1])


def test_a_scheduler_without_workers_is_an_error(bare_scheduler, monkeypatch):
    monkeypatch.setattr(connection, "_NO_WORKER_SECONDS", 0.3)
    with (
        pytest.raises(ClusterError, match="no workers"),
        Cluster(scheduler=bare_scheduler[0]) as cluster,
    ):
        cluster.map(abs, [1])
