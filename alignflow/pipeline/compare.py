"""How one run differs from an earlier one, and how the earlier model fares on the later data."""

import json
from contextlib import suppress
from dataclasses import fields
from typing import Any

from alignflow.cluster import Cluster
from alignflow.encoding import Column, Encoding
from alignflow.encoding.spelling import MISSING, OTHER
from alignflow.errors import InputError
from alignflow.model import Model
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.settings import Settings
from alignflow.pipeline.summation import summation
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.model_file import load_model
from alignflow.storage.run import SUMMATION, Run

_FILE, _FORMAT, _VERSION = "comparison.json", "alignflow-comparison", 1
_ROLES = {"label", "ignore", "keep", "types"}  # A model names its own columns and their types.
_MOST_SHOWN = 10
_FIGURES = {
    "events": ",",
    "unseen": ",",
    "alignment": ",.1f",
    "density": ",.1f",
    "density_per_event": ".3f",
}

Scores = dict[str, Any]
"""A summation as JSON."""
Comparison = dict[str, Any]
"""Plain JSON, with the fields that docs/schedules.md lists."""


class _Side:
    """One of the two runs."""

    def __init__(self, url: files.Location) -> None:
        self.model, run = load_model(url), Run(url)
        self.record = run.record()
        self.scores: Scores = json.loads(run.read(f"{SUMMATION}.json"))
        self.identity = {
            "run": files.redact(run.url),
            "fingerprint": self.model.fingerprint,
            "fuds": len(self.model.decomposition),
            "data": self.record["job"]["data"],
        }

    def score(self, model: Model, data: Any, cluster: Cluster, scratch: str | None) -> Scores:
        """Score any model as this run scored its own, since scores rise with the shuffles."""
        options = {field.name for field in fields(Reading)} - _ROLES
        given = {name: value for name, value in self.record["settings"].items() if name in options}
        reading = Settings.of(**given).reading
        encoding = model.encoding.select(model.columns)
        history = load_history(data, reading, cluster=cluster, encoding=encoding, scratch=scratch)
        shuffles, seed = self.scores["shuffles"], self.scores["seed"]
        return summation(model, history, cluster, shuffles=shuffles, seed=seed).to_json()


def store_comparison(
    old_run: str, new_run: str, data: str, cluster: Cluster, scratch: str
) -> Comparison:
    """Compare a run that has just read `data` with an earlier one, and keep that in its folder.

    Data that is too large for memory is stored at `scratch` while it is scored.
    """
    comparison = _compare(_Side(old_run), _Side(new_run), data, cluster, scratch)
    files.write_bytes(files.join(new_run, _FILE), json.dumps(comparison, indent=2).encode())
    return comparison


def compare(
    old_run: files.Location,
    new_run: files.Location,
    data: Any = None,
    cluster: Cluster | None = None,
) -> Comparison:
    """Compare any two run directories, scoring both models on `data`.

    That is by default the new run's own data. Runs keep no copy, so if it has since changed the
    old model goes unscored, unless a job stored this very comparison.
    """
    old, new, cluster = _Side(old_run), _Side(new_run), cluster or Cluster(1)
    if data is not None:
        new.scores = new.score(new.model, data, cluster, None)
    elif (stored := _stored(new_run)) and stored["old"] | {
        "run": old.identity["run"]
    } == old.identity:
        return stored | {"old": old.identity, "new": new.identity}
    else:
        with suppress(InputError):
            source = new.record["input"]["data"]
            if _totals(new.score(new.model, source, cluster, None)) == _totals(new.scores):
                data = source
    return _compare(old, new, data, cluster, None)


def _compare(
    old: _Side, new: _Side, data: Any, cluster: Cluster, scratch: str | None
) -> Comparison:
    crossed, note = None, None
    if data is None:
        note = "The new run's data has changed or gone. Give --data to score both models on it."
    else:
        try:
            crossed = new.score(old.model, data, cluster, scratch)
        except InputError as error:
            note = f"The old model cannot read the new data. {error}"
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "old": old.identity,
        "new": new.identity,
        "scores": {
            "old_model_on_old_data": _totals(old.scores),
            "old_model_on_new_data": crossed and _totals(crossed),
            "new_model_on_new_data": _totals(new.scores),
        },
        "slices": _moved_slices(old.scores, crossed) if crossed else [],
        **_encoding_changes(old.model.encoding, new.model.encoding),
        "note": note,
    }


def _stored(run: files.Location) -> Comparison | None:
    if not files.exists(url := files.join(run, _FILE)):
        return None
    comparison: Comparison = files.read_json(url)
    files.check_version(url, comparison.get("version") if type(comparison) is dict else 0, _VERSION)
    return comparison


def tabulate(comparison: Comparison) -> dict[str, list[list[str]]]:
    """A comparison for people to read: tables by title, each starting with its headings."""
    scores = [
        [name.replace("_", " "), *(format(each[key], form) for key, form in _FIGURES.items())]
        for name, each in comparison["scores"].items()
        if each
    ]
    slices = [
        [str(each["fud"]), f"{each['old_share']:.2%}", f"{each['new_share']:.2%}"]
        for each in comparison["slices"][:_MOST_SHOWN]
    ]
    changes = {"columns": comparison["columns"]}
    for name, change in comparison["values"].items():
        changes[f"{'common ' * (name in comparison['pooled'])}values of {name}"] = change
    names = [[what, *map(_listed, each.values())] for what, each in changes.items()]
    tables = {
        "Scores": [["", *(key.replace("_", " ") for key in _FIGURES)], *scores],
        "Slices of the old model that moved most": [["fud", "old share", "new share"], *slices],
        "Columns and values": [["", "came", "went"], *(row for row in names if any(row[1:]))],
    }
    return {title: rows for title, rows in tables.items() if len(rows) > 1}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_SHOWN:,} more" if len(names) > _MOST_SHOWN else ""
    return ", ".join(map(repr, names[:_MOST_SHOWN])) + more


def _totals(summation: Scores) -> dict[str, Any]:
    kept = ("events", "unseen", "shuffles", "alignment", "density")
    per_event = summation["density"] / max(summation["events"], 1)
    return {name: summation[name] for name in kept} | {"density_per_event": per_event}


def _moved_slices(before: Scores, after: Scores) -> list[dict[str, Any]]:
    """The old model's slices whose share of the events has changed, largest change first."""
    slices = [
        {
            "fud": old["fud"],
            "parent": old["parent"],
            "old_share": old["events"] / before["events"],
            "new_share": new["events"] / after["events"],
        }
        for old, new in zip(before["nodes"], after["nodes"], strict=True)
        if old["events"] * after["events"] != new["events"] * before["events"]
    ]
    return sorted(slices, key=lambda each: -abs(each["new_share"] - each["old_share"]))


def _encoding_changes(old: Encoding, new: Encoding) -> dict[str, Any]:
    pairs = [(old[column.name], column) for column in new.columns if column.name in old]
    changes = {after.name: _changes(*_values(before, after)) for before, after in pairs}
    return {
        "columns": _changes(old.names, new.names),
        "values": {name: change for name, change in changes.items() if any(change.values())},
        # In these a value may only have crossed the line between common and rare.
        "pooled": [after.name for before, after in pairs if OTHER in before.values + after.values],
        "rebucketed": [after.name for before, after in pairs if before.edges != after.edges],
    }


def _values(*columns: Column) -> list[tuple[str, ...]]:
    """Bucket edges move with every few rows, and the buckets that they bound are not news."""
    if any(column.edges for column in columns):
        return [(MISSING,) if MISSING in column.positions else () for column in columns]
    return [column.values for column in columns]


def _changes(old: tuple[str, ...], new: tuple[str, ...]) -> dict[str, list[str]]:
    common = set(old) & set(new)
    return {
        "came": [name for name in new if name not in common],
        "went": [name for name in old if name not in common],
    }
