"""The main job as a flow: ingest, induce, score, publish."""

from typing import Any

from prefect import flow

from alignflow.flows.stages import Stages
from alignflow.pipeline.job import Job
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings


@flow(name="alignflow-induction", persist_result=False)
def induction(data: str, out: str, options: dict[str, Any] | None = None) -> Result:
    """Find a model of the data and write a run directory. Options are `alignflow.induce`'s."""
    settings = Settings.of(**options or {})
    with settings.cluster() as cluster:
        stages = Stages(out.rstrip("/").rpartition("/")[2], cluster)
        with Job(data, out, settings, cluster, stages.progress) as job:
            stages.run("ingest", job.ingest)
            result = stages.finish(job)
    stages.done(f"{result.fuds:,} fuds")
    return result
