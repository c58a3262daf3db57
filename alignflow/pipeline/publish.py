"""What a run directory holds: the record of a job, and the files of its result."""

import json
import platform
from datetime import UTC, datetime
from typing import Any

import numba
import numpy as np

from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.storage import files, model_file
from alignflow.storage.run import SUMMATION, TEST_SUMMATION


def run_record(
    job: dict[str, Any], data: Any, settings: Settings, result: Result
) -> dict[str, Any]:
    def place(data: Any) -> str:
        return (
            files.redact(files.absolute(data)) if files.is_location(data) else type(data).__name__
        )

    test, labels = settings.test, settings.reading.labels
    inputs = {"data": data, "labels": labels, "test": test}
    return {
        "job": job,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "input": {name: None if data is None else place(data) for name, data in inputs.items()},
        "settings": settings.identity(),
        "versions": {
            "python": platform.python_version(),
            "numpy": np.__version__,
            "numba": numba.__version__,
        },
        **result.to_json(),
    }


def result_files(result: Result) -> dict[str, bytes]:
    import pyarrow as pa
    import pyarrow.parquet

    contents = {model_file.MODEL_FILE: model_file.dumps(result.model)}
    scores = (SUMMATION, "training", result.summation), (TEST_SUMMATION, "held-out", result.test)
    for name, scored_on, scored in scores:
        if scored:
            tree = {"scored_on": scored_on, **scored.to_json()}
            contents[f"{name}.json"] = json.dumps(tree, indent=2).encode()
            pyarrow.parquet.write_table(scored.to_arrow(), table := pa.BufferOutputStream())
            contents[f"{name}.parquet"] = table.getvalue().to_pybytes()
    return contents
