"""The plots of a regression. Each function draws on Matplotlib axes, so notebooks can use it."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from alignflow.regression.design import Floats
from alignflow.regression.result import LITTLE_SUPPORT, Regression

_INK, _ACCENT = "#1f5f8b", "#c8502d"
_BARS = 25
# Column names are text, never formulas.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def penalties(result: Regression, axes: Axes) -> None:
    lasso = result.choice.screening
    logs, spread = np.log10(lasso.penalties), lasso.standard_errors
    axes.plot(logs, lasso.errors, color=_INK)
    axes.fill_between(logs, lasso.errors - spread, lasso.errors + spread, color=_INK, alpha=0.2)
    axes.axvline(logs[lasso.errors.argmin()], color="grey", linestyle=":", label="least error")
    axes.axvline(logs[lasso.chosen], color=_ACCENT, label=f"chosen: {len(lasso.columns)} columns")
    axes.legend(framealpha=1, edgecolor="none")
    axes.set(title="LASSO cross-validation", xlabel="log10 penalty", ylabel="mean squared error")


def residuals(result: Regression, axes: Axes) -> None:
    points = result.diagnostics.points
    _scatter(axes, points["fitted"], points["residual"])
    axes.axhline(0, color=_ACCENT)
    axes.set(title="Residuals against fitted values", xlabel="fitted", ylabel="residual")


def scale_location(result: Regression, axes: Axes) -> None:
    points, test = result.diagnostics.points, result.diagnostics.breusch_pagan
    _scatter(axes, points["fitted"], np.sqrt(np.abs(points["standardised"])))
    title = f"Spread of residuals (Breusch-Pagan {test['statistic']:.1f}, p = {test['p']:.2g})"
    axes.set(title=title, xlabel="fitted", ylabel="root of |standardised residual|")


def normal_quantiles(result: Regression, axes: Axes) -> None:
    _scatter(axes, *result.diagnostics.quantiles())
    axes.axline((0, 0), slope=1, color=_ACCENT)
    axes.set(title="Normal Q-Q", xlabel="normal quantile", ylabel="standardised residual")


def leverage(result: Regression, axes: Axes) -> None:
    found = result.diagnostics
    _scatter(axes, found.points["leverage"], found.points["standardised"])
    for row in found.influential:
        place = row["leverage"], row["standardised"]
        axes.plot(*place, "o", color=_ACCENT, markersize=4)
        axes.annotate(str(row["row"]), place, (4, 2), textcoords="offset points", fontsize=8)
    exact = ", ".join(map(str, found.leverage_one[:8])) + ", ..." * (len(found.leverage_one) > 8)
    title = "Residuals against leverage" + f"\nNot shown, with leverage 1: {exact}" * bool(exact)
    axes.set(title=title, xlabel="leverage", ylabel="standardised residual")


def cooks_distance(result: Regression, axes: Axes) -> None:
    distances = result.diagnostics.points["cook"]
    axes.plot(distances, color=_INK, linewidth=0.6)
    axes.set(title="Cook's distance", xlabel="training rows, in order", ylim=(0, None))


def spread_by_group(result: Regression, axes: Axes) -> None:
    groups = sorted(result.diagnostics.by_group().items(), key=lambda pair: len(pair[1]))[-_BARS:]
    labels = [f"{name[:40]} ({len(each):,})" for name, each in groups]
    axes.boxplot([each for _, each in groups], orientation="horizontal", tick_labels=labels)
    axes.axvline(0, color="grey", linewidth=0.6)
    axes.set(title="Residuals by group", xlabel="residual")


def predictions(result: Regression, axes: Axes) -> None:
    points = result.evaluation.points
    _scatter(axes, points["actual"], points["predicted"])
    axes.axline((points["actual"][0],) * 2, slope=1, color=_ACCENT)
    rows = "held-out" if result.evaluation.held_out else "training"
    axes.set(title=f"{result.design.label}, on {rows} rows", xlabel="actual", ylabel="predicted")


def effects(result: Regression, axes: Axes) -> None:
    rows = result.coefficients()[:_BARS][::-1]
    colours = [_ACCENT if row["support"] < LITTLE_SUPPORT else _INK for row in rows]
    labels = [f"{row['column'][:40]} ({row['support']:,})" for row in rows]
    axes.barh(range(len(rows)), [row["standardised"] for row in rows], color=colours)
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(title="Weightiest columns (and their support)", xlabel="standardised coefficient")


def stability(result: Regression, axes: Axes) -> None:
    frequencies = result.choice.frequencies
    order = np.argsort(-frequencies, kind="stable")
    final = np.isin(order, result.final.columns)
    for own, colour, label in ((~final, "silver", "others"), (final, _INK, "in the final model")):
        axes.scatter(np.flatnonzero(own) + 1, frequencies[order[own]], 12, colour, label=label)
    axes.legend(frameon=False)
    axes.set(title="Stability selection", xlabel="columns", ylabel="share of halves that select it")


PLOTS: tuple[Callable[[Regression, Axes], None], ...] = (
    penalties,
    residuals,
    scale_location,
    normal_quantiles,
    leverage,
    cooks_distance,
    spread_by_group,
    predictions,
    effects,
    stability,
)


def draw(result: Regression) -> dict[str, bytes]:
    """Every plot that applies, as a PNG file by its name."""
    pictures = {}
    for plot in PLOTS:
        if plot is not spread_by_group or "group" in result.diagnostics.points:
            with matplotlib.rc_context(_STYLE):
                figure, file = Figure((7, 5), dpi=110, layout="tight"), io.BytesIO()
                plot(result, figure.subplots())
                figure.savefig(file, format="png")
            pictures[f"{plot.__name__.replace('_', '-')}.png"] = file.getvalue()
    return pictures


def _scatter(axes: Axes, across: Floats, up: Floats) -> None:
    axes.plot(across, up, ".", color=_INK, markersize=4, alpha=0.5, markeredgewidth=0)
