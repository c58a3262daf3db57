"""The report: gather each section's content, and fill the page with it."""

import html
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import PurePath
from typing import Any

import jinja2

from alignflow.cluster import Cluster
from alignflow.encoding import Decision
from alignflow.errors import InputError
from alignflow.report import words
from alignflow.report.associations import Associations
from alignflow.report.pictures import STACKED_FUDS, Portraits
from alignflow.report.segments import Segments
from alignflow.report.subject import Source, Subject
from alignflow.report.traits import Traits
from alignflow.search.fud import LEAST_EVIDENCE
from alignflow.storage import files
from alignflow.storage.run import REPORT

_GENERATOR = b'<meta name="generator" content="alignflow">'


class Report:
    """One self-contained HTML page about a model. A notebook shows it.

    Args:
        source: a run directory, a job's folder, a model or its file, or what `induce` or `train`
            returned.
        data: the rows to describe; by default the run's own, if they can still be read.
        labels: a file with the labels of `data`, if they are kept apart.
        cluster: open workers with which to read large data.

    Attributes:
        html: the page.
        has_rows: whether there was data. If not, the page says what it lacks.
        unreadable: why the run's own data could not be read.
    """

    def __init__(
        self,
        source: Source,
        data: Any = None,
        *,
        labels: str | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        with nullcontext(cluster) if cluster else Cluster(1) as workers:
            subject = Subject.of(source, data, labels, workers)
        self.html = _template().render(_content(subject))
        self.has_rows, self.unreadable = subject.sample is not None, subject.unreadable
        self._home = subject.run and files.join(subject.run, REPORT)

    @property
    def superseded(self) -> bool:
        """Whether this page lacks the data while the run already has a report, which may not."""
        return not self.has_rows and self._reported()

    def _reported(self) -> bool:
        """Whether the run holds a page of ours. Any other of that name is the user's."""
        home = self._home
        return bool(home and files.exists(home) and _GENERATOR in files.read_bytes(home))

    def save(self, out: files.Location | None = None, *, overwrite: bool = False) -> str:
        """Write the page, by default as the run's `report.html`, and return where it is.

        The run's earlier report is replaced without `overwrite`, unless this one is `superseded`.
        """
        if out is None:
            if not self._home:
                raise InputError("This model has no run directory. Add --out FILE.")
            if self.superseded and not overwrite:
                return files.redact(self._home)
            out, overwrite = self._home, overwrite or self._reported()
        with files.whole_file(out, overwrite=overwrite) as file:
            file.write(self.html.encode(errors="replace"))
        return files.redact(files.absolute(out))

    def _repr_html_(self) -> str:
        # A frame keeps the two pages' styles apart. The base keeps our links inside it.
        page = html.escape(self.html.replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox title="alignflow report" style="{style}" srcdoc="{page}"></iframe>'


def _content(subject: Subject) -> dict[str, Any]:
    model, sample = subject.model, subject.sample
    portraits = None
    if sample and model.encoding.pixels:
        with suppress(InputError):  # What cannot be drawn is described as a table is.
            portraits = Portraits(sample, model)
    contrasts = portraits or (Traits(sample, model.label) if sample else None)
    decisions: dict[str, list[Decision]] = {}
    for decision in model.encoding.decisions:
        decisions.setdefault(decision.action, []).append(decision)
    return {
        **vars(subject),
        "title": PurePath(files.redact(subject.run)).name if subject.run else "Model",
        "data": PurePath(subject.record.get("input", {}).get("data", "")).name,
        "row": "image" if model.encoding.pixels else "row",
        "column": "pixel" if model.encoding.pixels else "column",
        "associations": Associations.of(sample, model, Cluster(1)) if sample else None,
        "segments": Segments(subject, contrasts) if model.decomposition else None,
        "portraits": portraits,
        "decisions": decisions,
    }


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=words.percent, figure=words.figure, counted=words.counted)
    environment.globals.update(STACKED_FUDS=STACKED_FUDS, LEAST_EVIDENCE=LEAST_EVIDENCE)
    return environment.get_template("page.html")
