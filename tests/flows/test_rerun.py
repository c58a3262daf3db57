import json
import signal
import subprocess
import sys
import threading

import pyarrow.compute as pc
import pytest
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.errors import StorageError
from alignflow.flows.launch import run_job
from alignflow.pipeline.job import Job
from alignflow.pipeline.progress import Note
from alignflow.storage.lease import lease

from servers import free_port

pytestmark = pytest.mark.usefixtures("prefect_server")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_a_change_makes_a_version_and_old_ones_stay_as_they_were(project):
    assert project.run() == ("new", 1)
    before = contents(project.out)
    assert project.run() == ("unchanged", 1)
    project.data.write_bytes(project.data.read_bytes().replace(b"\n", b"\r\n"))
    project.configure(workers=2)
    assert project.run() == ("unchanged", 1)
    assert contents(project.out) == before

    project.configure(max_fuds=2)
    assert project.run() == ("new", 2)
    del before[project.out / "latest.json"]
    assert before.items() <= contents(project.out).items()
    assert len(alignflow.load(project.out).decomposition) == 2
    listed = project.json("runs", project.file)
    assert [(each["version"], each["fuds"]) for each in listed] == [(1, 4), (2, 2)]
    assert listed[1]["fingerprint"][:12] in project.invoke("runs", project.out).stdout

    project.configure(max_fuds=2, keep_versions=1)
    assert project.run() == ("unchanged", 2)
    assert project.json("runs", project.out) == listed[1:]


def test_a_version_is_published_to_prefect_with_its_comparison(project):
    project.run()
    table = segmented_table(seed=1)
    table = table.append_column("[a](b)|", segmented_table(seed=2)["noise"])
    project.write(table.filter(pc.field("kind") != "v2"))
    outcome = project.json("run", project.file)

    stored = json.loads((project.out / "versions/000002/comparison.json").read_text())
    assert stored == project.json("compare", project.out)
    assert stored["values"] == {"kind": {"came": [], "went": ["v2"]}}
    nodes = json.loads(project.artifacts("summation")[-1].data)
    assert sum(node["density"] for node in nodes) == pytest.approx(outcome["density"])
    assert "kind" in json.loads(project.artifacts("columns")[-1].data)[0]["columns"]
    assert project.artifacts("progress")[-1].data == 100
    assert project.artifacts("report")[-1].data.endswith("/report.html)")
    (comparison,) = project.artifacts("comparison")
    assert "old model on new data" in comparison.data
    assert "&#91;a&#93;&#40;b&#41;&#124;" in comparison.data


def test_a_killed_run_leaves_latest_whole_and_is_resumed(project):
    first = project.json("run", project.file)
    project.write(table := segmented_table(seed=1))
    script = f"""
import os
from alignflow.flows.launch import run_job
die = lambda event: getattr(event, "done", 0) == 2 and os.kill(os.getpid(), 9)
run_job({str(project.file)!r}, die)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert alignflow.load(project.out).fingerprint == first["fingerprint"]
    assert len(project.json("runs", project.out)) == 1

    resumed = project.invoke("run", project.file)
    assert "Carrying on: 2 slices" in resumed.stderr
    assert resumed.stdout.startswith("new: version 2")
    expected = alignflow.induce(table, classic=CLASSIC, workers=1)
    assert alignflow.load(project.out).fingerprint == expected.fingerprint


def test_a_run_waits_for_the_one_before(project):
    taken, waiting, order = threading.Event(), threading.Event(), []

    def other_run():
        with lease(project.out, print):
            taken.set()
            waiting.wait(60)
            order.append([path.name for path in project.out.iterdir()])

    threading.Thread(target=other_run).start()
    taken.wait()
    run_job(project.file, lambda event: "Waiting" in str(event) and waiting.set())
    assert (waiting.is_set(), order) == (True, [[".lease"]])


def test_storage_faults_are_retried_from_the_stage_that_failed(project, monkeypatch):
    faults, publish, notes = [StorageError("Slow down.")] * 2, Job.publish, []

    def flaky(job):
        if faults:
            raise faults.pop()
        return publish(job)

    monkeypatch.setattr(Job, "publish", flaky)
    project.configure(retry_seconds=0.01)
    assert run_job(project.file, notes.append)["status"] == "new"
    assert [note.text for note in notes if isinstance(note, Note) and "again" in note.text] == [
        "Slow down. Trying again in 0.01 s.",
        "Slow down. Trying again in 0.02 s.",
    ]


def test_an_absent_scheduler_is_tried_again_and_then_reported(project, monkeypatch):
    monkeypatch.setattr("alignflow.cluster.connection._CONNECT_SECONDS", 0.1)
    address = f"tcp://127.0.0.1:{free_port()}"
    text = (
        f'data = "in.csv"\nout = "models"\nscheduler = "{address}"\nretries = 1\nretry_seconds = 0'
    )
    project.file.write_text(text)
    result = project.invoke("run", project.file)
    assert (result.exit_code, result.stderr.count("No Dask scheduler answers")) == (2, 2)


def test_bad_data_is_not_retried_and_costs_no_version(project):
    project.run()
    before = contents(project.out)
    project.data.write_text("a,b\n1,2\n1,2,3\n")
    result = project.invoke("run", project.file)
    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 1
    assert "in.csv" in result.stderr
    assert contents(project.out) == before


def test_a_job_on_s3(project, bucket):
    import s3fs

    project.configure(data=f"{bucket}/in.csv", out=f"{bucket}/models", keep_versions=1)
    for seed, expected in ((0, ("new", 1)), (0, ("unchanged", 1)), (1, ("new", 2))):
        project.write(segmented_table(seed=seed))
        s3fs.S3FileSystem().put_file(str(project.data), f"{bucket}/in.csv")
        assert project.run() == expected
    (kept,) = project.json("runs", f"{bucket}/models")
    assert alignflow.load(f"{bucket}/models").fingerprint == kept["fingerprint"]
