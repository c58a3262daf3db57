"""A study as a Prefect flow, with a task for each section. Import this inside a session."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from alignflow.errors import InputError
from alignflow.flows import artifacts
from alignflow.flows.studies import find_study
from alignflow.pipeline.induce import induce
from alignflow.storage import files

Rows = list[dict[str, Any]]


@flow(name="alignflow-study", flow_run_name="{name}")
def study_flow(name: str, folder: str, out: str, overwrite: bool = False) -> Rows:
    """Walk a study on the data in `folder`. `out` gets `figures.json` and the model's `run`."""
    rows = []
    for section in find_study(name).sections:
        rows += _walk(name, folder, section)
    rows += _induce(name, folder, files.join(out, "run"), overwrite)
    _publish(name, rows, files.join(out, "figures.json"), overwrite)
    return rows


@task(name="analyse", task_run_name="{section}", cache_policy=NO_CACHE)
def _walk(name: str, folder: str, section: str) -> Rows:
    figures = find_study(name).sections[section](Path(folder))
    return [{"section": section, **asdict(figure)} for figure in figures]


@task(name="induce", cache_policy=NO_CACHE)
def _induce(name: str, folder: str, run: str, overwrite: bool) -> Rows:
    study = find_study(name)
    result = induce(study.training(Path(folder)), run, overwrite=overwrite, **study.options)
    figures = study.model_section(Path(folder), result)
    return [{"section": "Our own induced model", **asdict(figure)} for figure in figures]


@task(name="publish", cache_policy=NO_CACHE)
def _publish(name: str, rows: Rows, url: str, overwrite: bool) -> None:
    content = json.dumps(rows, indent=2).encode()
    if overwrite:
        files.write_bytes(url, content)
    elif not files.create_bytes(url, content) and files.read_bytes(url) != content:
        raise InputError(f"{files.redact(url)} exists. Choose another --out, or pass --overwrite.")
    artifacts.table(f"study {name}", rows, "Published figures beside ours")
