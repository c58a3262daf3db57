"""Published analyses, reproduced figure by figure."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from alignflow.errors import InputError
from alignflow.pipeline.progress import Progress, quiet

if TYPE_CHECKING:
    from alignflow.flows.studies.figures import StagedStudy, Study

STUDIES = ("mushroom", "ames", "mnist", "regression", "reasons")


def find_study(name: str) -> "Study | StagedStudy":
    if name not in STUDIES:
        raise InputError(f"There is no study {name!r}. Choose from {', '.join(STUDIES)}.")
    study: Study | StagedStudy = import_module(f"{__name__}.{name}").STUDY
    return study


def run_study(
    name: str,
    out: str,
    data: str | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> list[dict[str, Any]]:
    """Run a study's flow and return its figures. Without `data`, download what it needs."""
    from alignflow.flows.session import prefect_session
    from alignflow.storage.files import absolute

    folder = find_study(name).data.folder(data)  # Missing data is told before a server starts.
    with prefect_session():
        from alignflow.flows.stages import listening
        from alignflow.flows.studies.flow import study_flow

        with listening(progress):
            return study_flow(name, str(folder), absolute(out), overwrite)
