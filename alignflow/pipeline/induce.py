"""The main job as one call."""

from contextlib import nullcontext
from typing import Any

from alignflow.cluster import Cluster
from alignflow.pipeline.job import Job
from alignflow.pipeline.progress import Progress, quiet
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.storage.files import Location


def induce(
    data: Any,
    out: Location | None = None,
    *,
    cluster: Cluster | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Result:
    """Find which columns depend on each other, grow a tree of segments from them, and score it.

    Args:
        data: a path or URL, or a pandas, Polars, Arrow or NumPy table.
        out: a run directory to write. An interrupted run carries on from there.
        cluster: open workers to use, in place of the cluster options.
        progress: called with each `Step` and `Note`; `print` will do.
        options: the long options of `alignflow induce`, with underscores: `label="class"`,
            `ignore=["id"]`, `max_fuds=15`, `test=held_out`, `workers=4` and so on.
    """
    settings = Settings.of(**options)
    with nullcontext(cluster) if cluster else settings.cluster() as workers:
        return Job(data, out, settings, workers, progress).run()
