"""A job file as a flow, which adds a version to the job's folder when its inputs have changed."""

from collections.abc import Iterator
from typing import Any

from prefect import flow

from alignflow.flows import artifacts
from alignflow.flows.job_file import read_job
from alignflow.flows.stages import Stages
from alignflow.pipeline.compare import Comparison, tabulate


@flow(name="alignflow-job", persist_result=False)
def rerun(path: str) -> dict[str, Any]:
    """Bring a job's latest version up to date with its data and settings."""
    job = read_job(path)
    with job.settings.cluster() as cluster:
        stages = Stages(job.name, cluster, job.retries, job.retry_seconds)
        with job.rerun(cluster, stages.progress) as steps:
            if stages.run("check", steps.check) and stages.run("ingest", steps.ingest):
                result = stages.finish(steps.job)
                comparison = stages.run("compare", steps.compare)
                stages.run("commit", lambda: steps.commit(result))
                if comparison:
                    artifacts.markdown(f"{job.name} comparison", "\n".join(_markdown(comparison)))
    outcome = steps.outcome()
    stages.done(f"{outcome['status']}: version {outcome['version']}")
    return outcome


def _markdown(comparison: Comparison) -> Iterator[str]:
    for title, rows in tabulate(comparison).items():
        lines = [f"| {' | '.join(map(artifacts.escape, row))} |" for row in rows]
        yield from (f"## {title}", "", lines[0], "|" + " --- |" * len(rows[0]), *lines[1:], "")
    yield artifacts.escape(comparison["note"] or "")
