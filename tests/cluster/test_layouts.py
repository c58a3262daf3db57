"""However the events and the work are divided, the model is the same."""

import numpy as np
import pytest
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.cluster import Cluster, induction, remote, resident

EVENTS = 1200
searches = st.sampled_from(
    [
        {"classic": CLASSIC},
        {"classic": CLASSIC, "label": "outcome", "priority": "label-entropy"},
        {"max_fuds": 2, "max_layers": 2, "beam_width": 2, "max_tuple_volume": 16, "effort": 2},
    ]
)


@st.composite
def layouts(draw):
    table = segmented_table(EVENTS, draw(st.integers(0, 100)))
    if draw(st.booleans()):
        moved = table.sort_by([(name, "ascending") for name in table.column_names])
    else:
        moved = table.take(np.random.default_rng(draw(st.integers(0, 100))).permutation(EVENTS))
    return table, moved, draw(st.integers(50, EVENTS))


def check(cluster, layout, search, max_resident_events):
    table, moved, shard_events = layout
    expected = alignflow.induce(table, workers=1, **search)
    found = alignflow.induce(
        moved,
        cluster=cluster,
        shard_events=shard_events,
        max_resident_events=max_resident_events,
        **search,
    )
    assert expected.fuds
    assert found.fingerprint == expected.fingerprint
    assert found.summation.nodes == expected.summation.nodes
    assert [node.evidence for node in found.model.decomposition] == [
        node.evidence for node in expected.model.decomposition
    ]


@given(layouts(), searches, st.integers(1, 3), st.sampled_from([None, 0, 400]), st.booleans())
def test_on_threads(layout, search, threads, max_resident_events, spills):
    real = induction.Layout
    with pytest.MonkeyPatch.context() as patch, Cluster(threads) as cluster:
        patch.setattr(induction, "Layout", lambda *_, **__: real(500, spills))
        patch.setattr(remote, "_BATCH_BYTES", 10_000)
        patch.setattr(resident, "_THREAD_SECONDS", 1e-9)
        check(cluster, layout, search, max_resident_events)


@pytest.mark.parametrize("max_resident_events", [None, 600], ids=["resident", "sharded"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_on_worker_processes(workers, count, max_resident_events):
    with Cluster(scheduler=workers.scale(count)) as cluster:

        @settings(max_examples=2)
        @given(layouts())
        def same_model(layout):
            check(cluster, layout, {"classic": CLASSIC}, max_resident_events)

        same_model()


def test_worker_processes_share_the_candidates_of_a_costly_root(workers, monkeypatch):
    monkeypatch.setattr(induction, "TASK_SECONDS", 1e-9)
    monkeypatch.setattr(remote, "TASK_SECONDS", 1e-9)
    table = segmented_table()
    search = {"max_fuds": 1, "max_layers": 1, "max_tuple_volume": 16, "effort": 1}
    with Cluster(scheduler=workers.scale(3)) as cluster, get_task_stream(workers.client) as stream:
        check(cluster, (table, table, 500), search, None)
    assert len({task["worker"] for task in stream.data if task["key"].startswith("ask")}) == 3
