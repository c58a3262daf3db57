import pytest
from distributed import get_task_stream
from strokes import CLASSIC, region_model, strokes

import alignflow
from alignflow.cluster import Cluster, induction, remote


@pytest.mark.parametrize(("resident", "task"), [(None, "ask"), (0, "sum_both")])
def test_two_levels_are_the_same_shared_or_sharded(workers, monkeypatch, resident, task):
    monkeypatch.setattr(induction, "TASK_SECONDS", 1e-9)
    monkeypatch.setattr(remote, "TASK_SECONDS", 1e-9)
    images = strokes()[0]
    options = {"region_model": region_model(), "classic": CLASSIC, "max_fuds": 1, "max_layers": 1}
    expected = alignflow.induce(images, workers=1, **options)
    options |= {"shard_events": 200, "max_resident_events": resident}
    with Cluster(scheduler=workers.scale(3)) as cluster, get_task_stream(workers.client) as stream:
        found = alignflow.induce(images[::-1], cluster=cluster, **options)
    assert any(task in each["key"] for each in stream.data)
    assert expected.fuds
    assert found.fingerprint == expected.fingerprint
