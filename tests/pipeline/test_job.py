import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.errors import InputError
from alignflow.pipeline.progress import Step
from alignflow.storage.run import Checkpoints, Run

SAMPLES = Path(__file__).parent / "samples"


def induce(out=None, seed=0, **options):
    return alignflow.induce(segmented_table(seed=seed), out, classic=CLASSIC, workers=1, **options)


def interrupt(out, **options):
    def stop(event):
        if event == Step("induce", 2, 4):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        induce(out, progress=stop, **options)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_result_reads_as_a_table():
    result = induce(test=segmented_table(300, seed=1).to_pandas(), ignore="noise")
    frame = result.to_pandas()
    assert list(frame.index) == list(range(1, result.fuds + 1))
    assert (frame.events[1], frame.test_events[1]) == (1200, 300)
    assert frame.density.sum() == pytest.approx(result.density)
    assert "held-out" in repr(result)


def test_var_limits_the_search_whatever_its_order():
    first, second = induce(var=["kind", "echo", "first"]), induce(var=["first", "echo", "kind"])
    assert first.fingerprint == second.fingerprint
    assert {"kind", "echo"} <= set(first.model.columns) <= {"kind", "echo", "first"}


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(InputError, match="max_fuds"):
        induce(max_fud=3)


def test_a_finished_run_is_left_as_it_is(tmp_path):
    first, before = induce(tmp_path), contents(tmp_path)
    again = induce(tmp_path)
    assert (again.fingerprint, again.density) == (first.fingerprint, first.density)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("start", [induce, interrupt])
@pytest.mark.parametrize(
    ("change", "named"), [({"seed": 1}, "data"), ({"beam_width": 3}, "beam width")]
)
def test_other_data_or_limits_are_never_mixed_in(tmp_path, start, change, named):
    start(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"differs in its {named}"):
        induce(tmp_path, **change)
    assert contents(tmp_path) == before
    induce(tmp_path, overwrite=True, **change)
    assert alignflow.load(tmp_path).fingerprint == induce(**change).fingerprint


def test_a_result_outlives_an_interrupted_replacement(tmp_path):
    first = induce(tmp_path, test=segmented_table(50))
    interrupt(tmp_path, seed=1, overwrite=True)
    assert alignflow.load(tmp_path).fingerprint == first.fingerprint
    induce(tmp_path, seed=1, overwrite=True)
    assert not list(tmp_path.glob("test-*"))


def test_a_damaged_checkpoint_is_searched_again(tmp_path):
    interrupt(tmp_path)
    for checkpoint in tmp_path.glob(".unfinished/*/*.json"):
        checkpoint.write_bytes(
            checkpoint.read_bytes().replace(b'"children": [[', b'"children": [[1')
        )
    assert induce(tmp_path).fingerprint == induce().fingerprint


def test_files_that_no_run_wrote_are_kept(tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(InputError, match=r"already has a model\.json"):
        induce(tmp_path)
    assert contents(tmp_path) == {tmp_path / "model.json": b"mine"}


@pytest.mark.parametrize("seeds", [(0, 0, 0), (0, 1, 2)], ids=["equal", "different"])
@pytest.mark.parametrize("store", ["tmp_path", "bucket"])
def test_racing_runs_leave_one_whole_result(request, store, seeds, monkeypatch):
    monkeypatch.setattr("alignflow.storage.lease.BEAT_SECONDS", 0.2)
    out = f"{request.getfixturevalue(store)}/run"
    with ThreadPoolExecutor() as threads:
        racers = [threads.submit(induce, out, seed) for seed in seeds]
    winners = [racer.result() for racer in racers if not isinstance(racer.exception(), InputError)]
    assert len(winners) == seeds.count(0)
    assert {winner.fingerprint for winner in winners} == {alignflow.load(out).fingerprint}
    assert json.loads(Run(out).read("summation.json"))["density"] == winners[0].density


def test_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    run = Run(SAMPLES / "run-1")
    assert run.record()["fingerprint"] == alignflow.load(run.url).fingerprint
    assert json.loads(run.read("summation.json"))["events"] == run.record()["events"]
    ((path, finding),) = Checkpoints(str(SAMPLES / "checkpoints-1")).load()
    assert (path, finding.fud) == ((), alignflow.load(run.url).decomposition[0].fud)

    shutil.copytree(run.url, tmp_path / "run")
    (tmp_path / "run/run.json").write_text(json.dumps(run.record() | {"version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        induce(tmp_path / "run")


@pytest.mark.parametrize("name", ["residuals.png", "report.html"])
def test_any_file_that_a_run_would_replace_is_kept(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"already has a {name}"):
        Run(tmp_path).write({"job": {}}, {"residuals.png": b"plot"}, overwrite=False)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_overwriting_removes_the_files_of_the_earlier_run_and_no_others(tmp_path):
    Run(tmp_path).write({"job": {}}, {"old.png": b""}, overwrite=False)
    (tmp_path / "model.json").write_text("mine")
    Run(tmp_path).write({"job": {}}, {"new.png": b""}, overwrite=True)
    assert {file.name for file in tmp_path.glob("[!.]*")} == {"model.json", "new.png", "run.json"}


def test_a_small_table_of_numbers_is_bucketed_coarsely_enough_to_show_its_structure():
    rng = np.random.default_rng(0)
    sizes = rng.normal(size=(150, 1)) + 0.4 * rng.normal(size=(150, 3))
    model = alignflow.induce(pa.table(list(sizes.T), names=["a", "b", "c"]), max_fuds=1).model
    assert model.encoding["a"].valency == 7
    assert set(model.decomposition[0].fud.underlying) == {"a", "b", "c"}
