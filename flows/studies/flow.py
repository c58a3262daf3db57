"""A study as a Prefect flow, with a task for each section. Import this inside a session."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from alignflow.flows import artifacts
from alignflow.flows.stages import tell
from alignflow.flows.studies import find_study
from alignflow.flows.studies.figures import Place, StagedStudy, Study
from alignflow.pipeline.induce import induce
from alignflow.pipeline.progress import Note
from alignflow.storage import files

Rows = list[dict[str, Any]]


@flow(name="alignflow-study", flow_run_name="{name}")
def study_flow(name: str, folder: str, out: str, overwrite: bool = False) -> Rows:
    """Walk a study on the data in `folder`. `out` gets `figures.json` and the models' runs."""
    rows, study = [], find_study(name)
    if isinstance(study, StagedStudy):
        for done, stage in enumerate(study.stages):
            tell(Note(f"{stage} ({done + 1} of {len(study.stages)})"))
            rows += _stage(name, folder, out, stage, overwrite)
    else:
        for section in study.sections:
            rows += _walk(name, folder, section)
        rows += _induce(name, folder, files.join(out, "run"), overwrite)
    _publish(name, rows, files.join(out, "figures.json"), overwrite)
    return rows


@task(name="stage", task_run_name="{stage}", cache_policy=NO_CACHE)
def _stage(name: str, folder: str, out: str, stage: str, overwrite: bool) -> Rows:
    """A stage's figures are written last, so they mark it as finished."""
    place = Place(Path(folder), out, stage, overwrite)
    url = files.join(place.out, "figures.json")
    if overwrite or not files.exists(url):
        place.claim()
        figures = cast(StagedStudy, find_study(name)).stages[stage](place)
        rows = [{"section": stage, **asdict(figure)} for figure in figures]
        files.write_bytes(url, json.dumps(rows, indent=2).encode())
    return list(files.read_json(url))


@task(name="analyse", task_run_name="{section}", cache_policy=NO_CACHE)
def _walk(name: str, folder: str, section: str) -> Rows:
    figures = cast(Study, find_study(name)).sections[section](Path(folder))
    return [{"section": section, **asdict(figure)} for figure in figures]


@task(name="induce", cache_policy=NO_CACHE)
def _induce(name: str, folder: str, run: str, overwrite: bool) -> Rows:
    study = cast(Study, find_study(name))
    result = induce(study.training(Path(folder)), run, overwrite=overwrite, **study.options)
    figures = study.model_section(Path(folder), result)
    return [{"section": "Our own induced model", **asdict(figure)} for figure in figures]


@task(name="publish", cache_policy=NO_CACHE)
def _publish(name: str, rows: Rows, url: str, overwrite: bool) -> None:
    content = json.dumps(rows, indent=2).encode()
    if not (files.exists(url) and files.read_bytes(url) == content):
        files.write_result(url, content, overwrite=overwrite)
    artifacts.table(f"study {name}", rows, "Published figures beside ours")
