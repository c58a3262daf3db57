import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import as_if_large, cells, decided, load

from alignflow.cli import main
from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.ingest import ingest, load_history
from alignflow.storage import files

from servers import program


def awkward_table(seed, rows=240):
    """Texts whose type or notation shows only in a few rows, which a batch may well lack."""
    random = np.random.default_rng(seed)

    def mostly(usual, *odd):
        return random.permutation([*odd, *usual[len(odd) :]])

    return pd.DataFrame(
        {
            "float": random.normal(size=rows).astype(str),
            "sparse": mostly(["NA"] * rows, *map(str, range(0, 300, 10))),
            "code": mostly([f"0{n % 3}" for n in range(rows)], "x", "NA"),
            "comma": mostly([f"{n % 50 + 1},250" for n in range(rows)], "0,5"),
            "date": mostly([f"{n % 12 + 1}/{n % 7 + 1}/2024" for n in range(rows)], "1/13/2024"),
            "stray": mostly([str(n % 70) for n in range(rows)], "unknown", ""),
            "tail": mostly([f"t{n}" for n in range(rows)], *["common"] * 60),
            "id": mostly([f"{n}" for n in range(rows)], *"abcdefghij"),
        }
    )


@settings(max_examples=6)
@given(
    st.integers(0, 999),
    st.integers(600, 3000),
    st.integers(20, 300),
    st.sampled_from(["float", "code", "sparse"]),
)
def test_neither_row_order_nor_splitting_changes_the_result(
    tmp_path_factory, seed, batch_bytes, shard_events, key
):
    table, folder = awkward_table(seed), tmp_path_factory.mktemp("parts")
    whole = load(table)
    assert [column.kind for column in whole.encoding.columns] == [
        *("number", "number", "text", "number", "date", "number", "text")
    ]
    ordered = table.sort_values(key)
    ordered[:100].to_csv(folder / "1.csv", index=False)
    ordered[100:].to_parquet(folder / "2.parquet", row_group_size=50)
    with as_if_large(batch_bytes), Cluster(2) as cluster:
        parts = load_history(folder, cluster=cluster, shard_events=shard_events)
        streamed = load_history(folder, encoding=whole.encoding).read_all()
    assert parts.encoding.to_json() == whole.encoding.to_json()
    assert np.array_equal(parts.read_all(), whole.read_all()[:, ordered.index])
    assert np.array_equal(streamed, parts.read_all())
    assert all(map(np.array_equal, parts.counts, whole.counts))


def test_a_temporary_history_goes_with_its_last_shard(tmp_path):
    awkward_table(0).to_csv(path := tmp_path / "a.csv", index=False)
    with as_if_large(5000):
        history = load(path)
    shard, url = history.shards[0], history.url
    del history
    assert shard.read().shape == (7, 240)
    del shard
    assert not os.path.exists(url)


def test_a_late_fault_leaves_nothing_behind(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 500 + "3\n" + "1,2\n" * 5000)
    with as_if_large(), Cluster(2) as cluster, pytest.raises(InputError, match="line 502"):
        ingest(path, tmp_path / "out", cluster=cluster)
    assert list(tmp_path.iterdir()) == [path]


def test_worker_processes_ingest_from_and_to_s3(bucket):
    table = awkward_table(0)
    files.write_bytes(f"{bucket}/in/1.csv", table[:150].to_csv(index=False).encode())
    files.write_bytes(f"{bucket}/in/2.parquet", table[150:].to_parquet(row_group_size=40))
    with as_if_large(1500), Cluster(2, processes=True) as cluster:
        ingest(f"{bucket}/in", f"{bucket}/out", cluster=cluster, shard_events=100)
        # Only this process can see its memory, so it must read on the workers' behalf.
        files.write_bytes(private := "memory://private.csv", table.to_csv(index=False).encode())
        relayed = ingest(private, f"{bucket}/relayed", cluster=cluster, shard_events=100)
    history = load(f"{bucket}/out")
    assert cells(history) == cells(relayed) == cells(load(table))
    assert files.list_names(history.shards[0].url.removesuffix("/c/0/0")) == ["c", "zarr.json"]


def test_a_full_disk_is_named_and_nothing_is_left(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(0, 16, (50_000, 8)))
    (disk := tmp_path / "disk").mkdir()
    script = f"{sys.executable} -m alignflow ingest a.npy --out disk/out; echo $?; ls -A disk"
    small_disk = [program("bwrap"), "--dev-bind", "/", "/", "--size", "65536", "--tmpfs", disk]
    if subprocess.run([*small_disk, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no private mounts")
    done = subprocess.run(
        [*small_disk, "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "2\n"
    assert "the disk is full" in done.stderr


def test_the_command(tmp_path):
    awkward_table(0).to_csv(path := tmp_path / "a.csv", index=False)
    arguments = ["ingest", str(path), "--out", str(tmp_path / "out"), "--ignore", "tail", "--json"]
    done = CliRunner().invoke(main, arguments)
    assert json.loads(done.stdout).items() >= {"events": 240, "variables": 6}.items()
    assert (
        "Set aside (it looks like an identifier; read as text because of cells such as 'a'): id"
        in " ".join(done.stderr.split())
    )
    again = CliRunner().invoke(main, arguments)
    assert (again.exit_code, again.stdout) == (2, "")


def test_a_plain_file_loads_no_heavy_library(tmp_path):
    awkward_table(0).to_csv(path := tmp_path / "a.csv", index=False)
    script = (
        "import sys; from alignflow.pipeline.ingest import load_history; load_history(sys.argv[1]);"
        "print({'pandas', 'duckdb', 'numba', 'zarr', 'dask', 'fsspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"


def test_real_tables(shared):
    data = shared / "data"
    mushroom = load(data / "mushroom/agaricus-lepiota.data", as_is=True)
    assert (mushroom.events, sum(mushroom.encoding.valencies)) == (8124, 119)
    ames = load(data / "ames/AmesHousing.txt")
    assert list(decided(ames, "set aside")) == ["Order", "PID"]
    assert "NA" in ames.encoding["Alley"].values
    assert cells(ames)["Mas Vnr Area"].count("null") == 23
