"""Start flows from plain code: once, or on a schedule."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from alignflow.errors import InputError, StorageError
from alignflow.flows.job_file import read_job
from alignflow.flows.session import configured_server, prefect_session
from alignflow.pipeline.ingest import ingest
from alignflow.pipeline.progress import Note, Progress, Step, quiet
from alignflow.pipeline.result import Result
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.versions import Versions

_DEMO_TRAINING_EVENTS = 1400


def run_job(path: files.Location, progress: Progress = quiet) -> dict[str, Any]:
    """Run a job file once. The outcome's `status` is `new` or `unchanged`."""
    job = read_job(path)
    if not configured_server():
        # Nobody sees a temporary server's records, so start one only if there is work to do.
        with suppress(StorageError), job.rerun(job.settings.cluster(), progress) as steps:
            if not steps.check():
                return steps.outcome()
    with _session(progress):
        from alignflow.flows.rerun import rerun

        return rerun(files.absolute(path))


def serve_job(path: files.Location, progress: Progress = quiet) -> dict[str, Any]:
    """Make a job a Prefect deployment, and start its runs as they fall due, until interrupted.

    The outcome is `new` if the job gained a version meanwhile.
    """
    job = read_job(path)
    if not (timetable := job.timetable()):
        raise InputError(
            f'{files.redact(path)} has no schedule. Add a line like schedule = "0 2 * * *".'
        )
    versions = Versions(job.out)
    before = versions.newest()
    server = files.redact(configured_server() or "a temporary server")
    with prefect_session(scheduling=True):
        from prefect import serve
        from prefect.deployments.runner import RunnerDeployment
        from prefect.types.entrypoint import EntrypointType

        from alignflow.flows.rerun import rerun

        deployment = RunnerDeployment.from_flow(
            rerun,
            job.name,
            schedule=timetable,
            paused=False,
            parameters={"path": files.absolute(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        progress(Note(f"Serving {rerun.name}/{job.name} on {server}; schedule: {job.schedule}."))
        serve(deployment, limit=1, print_starting_message=False)
    after = versions.newest()
    latest = versions.describe(after) if after else {"run": None}
    return {"status": "unchanged" if after == before else "new", **latest}


def run_demo(out: str, overwrite: bool = False, progress: Progress = quiet) -> Result:
    """Run the main job on scikit-learn's copy of the UCI handwritten digits."""
    with tempfile.TemporaryDirectory(prefix="alignflow-") as folder, _session(progress):
        from alignflow.flows.induction import induction

        history, held_out = _store_digits(Path(folder))
        options = {"label": "digit", "test": held_out, "workers": 2, "processes": True}
        return induction(history, out, options | {"overwrite": overwrite})


def _store_digits(folder: Path) -> tuple[str, str]:
    """Write most of the images as a Zarr history, and the rest as a file."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = (digits.images * 255 / 16).astype(np.uint8)
    training, held_out = np.split(images, [_DEMO_TRAINING_EVENTS])
    np.save(labels := folder / "labels.npy", digits.target[:_DEMO_TRAINING_EVENTS])
    np.save(test := folder / "held-out.npy", held_out)
    reading = Reading(labels=str(labels), label="digit")
    ingest(training, history := folder / "history", reading, shard_events=512)
    return str(history), str(test)


@contextmanager
def _session(progress: Progress) -> Iterator[None]:
    progress(Step("start Prefect"))
    with prefect_session():
        from alignflow.flows.stages import listening

        with listening(progress):
            yield
