"""The regression study on any table."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.plan import held_out_reading
from alignflow.pipeline.progress import Note, Progress, quiet
from alignflow.pipeline.rows import Rows, open_rows
from alignflow.pipeline.settings import Settings
from alignflow.pipeline.staging import naming
from alignflow.regression import selection
from alignflow.regression.design import Design
from alignflow.regression.diagnostics import diagnose
from alignflow.regression.evaluation import evaluate, smearing_factors
from alignflow.regression.fit import Fit
from alignflow.regression.induced import InducedColumns
from alignflow.regression.moments import Columns, Sums, add_up
from alignflow.regression.result import Choice, Regression
from alignflow.storage.files import Location


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to regress. Each field is named after its command-line option.

    Attributes:
        log: fit the label's logarithm. Errors are still in the label's own units.
        smear: under `log`, predict means rather than medians.
        induce: also offer the slices and derived variables of a model of the training rows.
        min_support: leave out columns in which fewer rows differ from the commonest value.
        top: how many columns to take from each ranking.
        stable: the share of random halves in which a stable column is selected.
        id: a column that names rows, and is no predictor.
        group: a column by which to compare the residuals' spread.
    """

    log: bool = False
    smear: bool = False
    induce: bool = False
    min_support: int = 0
    top: int = 20
    stable: float = 0.8
    id: str | None = None
    group: str | None = None
    seed: int = 42

    def __post_init__(self) -> None:
        if self.smear and not self.log:
            raise InputError("--smear corrects predictions of a logarithm. Add --log.")
        if not 0.5 < self.stable <= 1:
            raise InputError(f"--stable is {self.stable}: give a share above 0.5 and up to 1.")
        if self.top < 1 or self.min_support < 0 or not 0 <= self.seed < 2**32:
            raise InputError("--top must be positive, and --min-support and --seed not negative.")

    @property
    def tags(self) -> dict[str, str]:
        return {tag: name for tag, name in (("row", self.id), ("group", self.group)) if name}


def regress(
    data: Any,
    out: Location | None = None,
    *,
    cluster: Cluster | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Regression:
    """Screen columns by LASSO, refit, prune by AIC and BIC, and examine the BIC model.

    Args:
        data: a path or URL, or a pandas, Polars, Arrow or NumPy table.
        out: a run directory for the figures and plots.
        options: `label`, `test`, `var`, the fields of `Recipe`, and those of `alignflow.induce`
            about reading, workers and, with `induce=True`, the search.
    """
    recipe = Recipe(**{key: options.pop(key) for key in vars(Recipe()) if key in options})
    settings = Settings.of(**options)
    reading, label = settings.reading, settings.reading.label_column
    if label is None or label == recipe.id:
        raise InputError("Name the column to predict with --label. It cannot also be the --id.")
    if reading.labels is not None and settings.test is not None:
        raise InputError("With --test, the label must be a column of both. Leave out --labels.")
    with ExitStack() as stack:
        cluster = cluster or stack.enter_context(settings.cluster())
        kept = replace(reading, keep=(*reading.keep, *settings.var, *recipe.tags.values()))
        rows = stack.enter_context(open_rows(data, kept, cluster=cluster, progress=progress))
        decisions = tuple(d for d in rows.encoding.decisions if d.action != "bucketed")
        for line in replace(rows.encoding, decisions=decisions).report():
            progress(Note(line))
        unwanted = {*rows.encoding.names} - {label, *settings.var} if settings.var else set()
        with naming(rows.name):
            design = Design.fit(rows, label, recipe.log, {*unwanted, *filter(None, [recipe.id])})
        if recipe.induce:
            design = replace(design, induced=_induce(data, design, settings, cluster, progress))
        scored = rows
        if settings.test is not None:
            held = open_rows(
                settings.test, held_out_reading(settings), cluster=cluster, encoding=design.encoding
            )
            scored = stack.enter_context(held)
        result = _study(design, rows, scored, recipe)
    if out is not None:
        result.save(out, overwrite=settings.overwrite)
    return result


def _induce(
    data: Any, design: Design, settings: Settings, cluster: Cluster, progress: Progress
) -> InducedColumns:
    """The label takes no part, so one model can serve every fold without leaking it."""
    from alignflow.pipeline.job import Job

    columns = tuple(name for name in design.encoding.names if name != design.label)
    own = replace(settings, var=columns, priority="size", test=None)
    return InducedColumns(Job(data, None, own, cluster, progress).run().model)


def _study(design: Design, rows: Rows, scored: Rows, recipe: Recipe) -> Regression:
    with naming(rows.name):
        shards = design.shards(rows)
        sums = add_up(design, shards, rows.cluster, recipe.seed)
    choice = _choose(design, sums, recipe)
    fits = {name: Fit.of(sums.total, design.origin, own) for name, own in choice.models.items()}
    diagnostics = diagnose(design, fits["bic"], shards, rows.cluster, recipe.tags, recipe.seed)
    factors = dict.fromkeys(fits, 1.0)
    if recipe.smear:
        factors = smearing_factors(design, fits, shards, rows.cluster)
    with naming(scored.name):
        evaluation = evaluate(design, fits, factors, scored, scored is not rows, recipe.seed)
    skipped = rows.events - sums.total.rows
    return Regression(design, choice, fits, factors["bic"], diagnostics, evaluation, skipped)


def _choose(design: Design, sums: Sums, recipe: Recipe) -> Choice:
    total = sums.total
    varying = np.flatnonzero(np.isfinite(total.scales[:-1]))
    offered = varying[sums.support[varying] >= recipe.min_support]
    screening, free = selection.screen(sums, offered), selection.independent(total, offered)
    prune = partial(selection.backward, total)
    searches = {
        name: prune(screening.columns, cost)
        for name, cost in (("aic", 2), ("bic", math.log(total.rows)))
    }
    models: dict[str, Columns] = {"lasso": screening.columns}
    models |= {name: kept for name, (kept, _) in searches.items()}
    if design.induced:
        induced = offered >= len(design.names) - len(design.induced.names)
        for name, own in (("source only", offered[~induced]), ("induced only", offered[induced])):
            models[f"bic, {name}"] = prune(
                selection.screen(sums, own).columns, math.log(total.rows)
            )[0]
    frequencies = np.zeros(len(design.names))
    frequencies[offered] = selection.stability(sums, offered, screening.penalty, recipe.seed)
    models["stable"] = selection.independent(total, np.flatnonzero(frequencies >= recipe.stable))
    ranked = {name: own[: recipe.top] for name, own in selection.rankings(total, free).items()}
    models |= {f"top by {name}": own for name, own in ranked.items()}
    return Choice(
        models | {"all": free},
        screening,
        {name: removed for name, (_, removed) in searches.items()},
        ranked,
        frequencies,
        frequencies.sum() ** 2 / ((2 * recipe.stable - 1) * max(len(offered), 1)),
        sums.support,
        {
            "constant": np.setdiff1d(np.arange(len(design.names)), varying),
            "below_min_support": np.setdiff1d(varying, offered),
            "dependent": np.setdiff1d(offered, free),
        },
    )
