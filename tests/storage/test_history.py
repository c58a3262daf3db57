import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from tables import cells, load

from alignflow.errors import InputError, StorageError
from alignflow.pipeline.ingest import ingest
from alignflow.reading import Reading
from alignflow.storage import files

TABLE = {"colour": ["red", "green", None, "red", "red"], "size": [1, 2, 3, 1, 2]}


@pytest.fixture
def stored(tmp_path):
    return ingest(TABLE, tmp_path / "history", shard_events=2)


@pytest.mark.parametrize("valency", [2, 300])
def test_zarr_reads_what_we_write(tmp_path, valency):
    table = np.random.default_rng(0).integers(0, valency, (3001, 3))
    history = ingest(table, tmp_path, Reading(as_is=True), shard_events=1000)
    array = zarr.open_group(tmp_path, mode="r")[
        files.read_json(tmp_path / "manifest.json")["array"]
    ]
    assert history.sizes == (1000, 1000, 1000, 1)
    assert np.array_equal(array[:], table.T)
    assert np.array_equal(history.read_all(), table.T)
    assert np.array_equal(history.counts[2], np.bincount(table[:, 2]))


def test_the_first_format_still_opens():
    history = load(Path(__file__).parent / "samples" / "history-1")
    assert cells(history) == {
        "colour": ["red", "green", "null", "red", "red"],
        "size": list("12312"),
    }


def test_the_digest_does_not_depend_on_where_codes_are_kept(tmp_path):
    assert ingest(TABLE, tmp_path).digest == load(TABLE).digest == load(tmp_path).digest
    assert load(TABLE | {"size": [2, 1, 3, 1, 2]}).digest != load(TABLE).digest


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (Path.unlink, "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated or altered"),
        (lambda path: shutil.copy(path.with_name("0"), path), "truncated or altered"),
    ],
)
def test_a_harmed_shard_is_never_read(stored, harm, message):
    harm(Path(stored.shards[1].url))
    with pytest.raises(StorageError, match=f"c/0/1 .*{message}"):
        load(stored.url).read_all()


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda text: text.replace('"red"', '"blue"'), "was altered"),
        (lambda text: text[:10], "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "Upgrade alignflow"),
    ],
)
def test_a_harmed_manifest_is_refused_and_can_be_replaced(stored, harm, message):
    manifest = Path(stored.url, "manifest.json")
    manifest.write_text(harm(manifest.read_text()))
    with pytest.raises(InputError, match=message):
        load(stored.url)
    assert cells(ingest(TABLE, stored.url, overwrite=True)) == cells(load(TABLE))


def test_an_unfinished_history_is_refused_and_then_cleared(stored):
    Path(stored.url, "manifest.json").unlink()
    with pytest.raises(InputError, match="did not finish"):
        load(stored.url)
    ingest(TABLE, stored.url)
    assert len(list(Path(stored.url).glob("codes-*"))) == 1


def test_nothing_is_overwritten_unasked(stored, tmp_path):
    with pytest.raises(InputError, match="--overwrite"):
        ingest(TABLE, stored.url)
    with pytest.raises(InputError, match="is not a history"):
        ingest(TABLE, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="no column"):
        ingest(TABLE, stored.url, Reading(label="absent"), overwrite=True)
    assert cells(load(stored.url)) == cells(load(TABLE))
    assert ingest({"a": [1, 2]}, stored.url, overwrite=True).events == 2
    assert len(list(Path(stored.url).glob("codes-*"))) == 1


def test_of_racing_ingests_one_wins_whole(tmp_path):
    def race(events):
        try:
            return ingest({"a": np.arange(events) % 2}, tmp_path / "out", shard_events=3).events
        except InputError:
            return None

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(race, range(20, 26)))
    assert load(tmp_path / "out").read_all().tolist() == [[n % 2 for n in range(winner)]]


def test_a_history_with_no_variables(tmp_path):
    assert ingest({"a": [1]}, tmp_path).read_all().shape == (0, 1)


def test_columns_of_a_history_can_be_chosen_but_not_read_afresh(stored):
    assert load(stored.url, ignore=("colour",)).encoding == load(TABLE, ignore=("colour",)).encoding
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        load(stored.url, label="color")
    with pytest.raises(InputError, match="--buckets to ingest"):
        load(stored.url, buckets=5)


def test_credentials_stay_out_of_messages():
    message = "cannot reach s3://key:secret@bucket/a?X-Amz-Signature=secret now"
    assert files.redact(message) == "cannot reach s3://bucket/a now"
