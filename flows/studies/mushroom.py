"""Cliff McCartney's analysis of the UCI mushroom data (greenlake.co.uk).

The data was donated by Jeff Schlimmer (doi:10.24432/C5959T; CC BY 4.0).
"""

import re
from pathlib import Path

import pandas as pd

from alignflow.flows.studies import figures
from alignflow.flows.studies.downloads import DataSet
from alignflow.flows.studies.figures import Figure, Figures, Study
from alignflow.pipeline.result import Result
from alignflow.pipeline.table import Table

_ROWS, _BOOK = "agaricus-lepiota.data", "agaricus-lepiota.names"
DATA = DataSet(
    "mushroom",
    {
        _ROWS: "e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e",
        _BOOK: "79e440566900901a5900febc1f3c9659e3746e306a5fa1aed4d084a1e4da76fd",
    },
    "https://archive.ics.uci.edu/ml/machine-learning-databases/mushroom/",
)


def read(folder: Path) -> pd.DataFrame:
    """The data, with its letters spelled out by the code book that comes with it."""
    book = (folder / _BOOK).read_text().partition("Attribute Information")[2]
    words = {"edible": {"e": "edible", "p": "poisonous"}}
    for name, entry in re.findall(r"\d+\. ([a-z-]+)\??:([a-z=,?\s]+)", book):
        words[name] = {letter: word for word, letter in re.findall(r"([a-z]+)=(.)", entry)}
    letters = pd.read_csv(folder / _ROWS, names=list(words), dtype=str)
    return pd.DataFrame({name: letters[name].map(words[name]) for name in words})


def with_rules(table: Table) -> Table:
    """Add the four rules for poisonous mushrooms that the code book credits to Duch and others."""
    stalk = ["odor", "stalk-surface-below-ring", "stalk-color-above-ring"]
    return (
        table.define("p1", "odor", lambda odor: odor not in ("almond", "anise", "none"))
        .define("p2", "spore-print-color", lambda color: color == "green")
        .define("p3", stalk, lambda *each: each[:2] == ("none", "scaly") and each[2] != "brown")
        .define("p4", ["habitat", "cap-color"], lambda *each: each == ("leaves", "white"))
    )


def _sample(folder: Path) -> Figures:
    table = Table.read(read(folder), as_is=True)
    volume = table.volume(table.columns)
    yield Figure("events", 8124, len(table))
    yield Figure("volume", 243_799_621_632_000, volume)
    yield Figure("mean valency", 4.222048, volume ** (1 / len(table.columns)))
    yield Figure("entropy of edible", 0.692501, table.histogram("edible").entropy())
    yield Figure("entropy of odor", 1.607696, table.histogram("odor").entropy())
    yield from figures.alignments(
        table, {"odor spore-print-color": 5255.5462, "edible odor": 5076.0183}
    )
    yield from figures.content_alignments(
        table,
        {
            "bruises edible odor ring-type stalk-root": 20898.8,
            "bruises gill-attachment odor ring-type stalk-root": 16513.4,
            "gill-color habitat population stalk-shape": 11566.4,
            "cap-color cap-shape gill-attachment veil-color": 1708.0,
        },
    )
    [best] = table.aligned_tuples(top=1, max_tuple_volume=900, shuffles=1)
    yield Figure("the highest of these, beside our search's", 20898.8, best.score, "shuffle")


def _edibility(folder: Path) -> Figures:
    table = Table.read(read(folder), as_is=True)
    right = table.histogram(["odor", "edible"]).label_modal_size("edible")
    yield Figure("events that odor classes rightly", 8004, right)
    least = figures.least_label_entropies
    yield from least(table, "edible", {1: 0.064458, 2: 0.020830, 3: 0.006894, 4: 0}, 5)
    yield from least(table, "edible", {1: 0.359302, 4: 0}, 5, without="odor")
    yield from least(table, "edible", {1: 0.403474, 5: 0}, 5, without="odor spore-print-color")


def _odor(folder: Path) -> Figures:
    table = Table.read(read(folder), as_is=True, ignore="edible")
    yield from figures.least_label_entropies(table, "odor", {1: 0.947798, 4: 0.314629}, 5)
    [best] = table.submodels("odor", max_size=4, beam_width=5, top=1)
    right = round(best.modal_fraction * len(table))
    yield Figure("events whose odor the best 4 columns give rightly", 6524, right)


def _rules(folder: Path) -> Figures:
    table = with_rules(Table.read(read(folder), as_is=True))
    rules = table.fud.derived
    for count, published in {3: 0.007155, 4: 0}.items():
        entropy = table.histogram([*rules[:count], "edible"]).label_entropy("edible")
        yield Figure(f"entropy of edible given {count} rules", published, entropy)
    derived, cartesian = table.histogram(rules), table.cartesian_histogram(rules)
    yield Figure("the rules' underlying volume", 204_120, cartesian.size)
    yield Figure("the rules' derived entropy", 0.771129, derived.entropy())
    yield Figure("the rules' cartesian derived entropy", 1.148240, cartesian.entropy())
    yield Figure("the rules' derived alignment", 69.8664, derived.alignment())
    against = "the rules' relative entropy against"
    yield Figure(f"{against} the cartesian", 1663.4723, derived.relative_entropy(cartesian))
    yield Figure(f"{against} a shuffle", 155.1, table.relative_entropy(rules), "shuffle")


def _model(folder: Path, result: Result) -> Figures:
    table = Table.read(read(folder), result.model, as_is=True)
    published = {
        "summed alignment": 71310.2,
        "summed density": 32440.3,
        "fuds": 10,
        "columns read": 21,
        "induced variables": 304,
        "outputs of the nullable fud": 85,
        "classes": 18,
        "derived entropy": 2.033455,
    }
    yield from figures.model_figures(result, table, published)
    entropy = table.histogram([*table.fud.derived, "edible"]).label_entropy("edible")
    yield Figure("entropy of edible given the model's classes", 0, entropy, "induced")
    relative = table.relative_entropy(table.fud.derived)
    yield Figure("the model's relative entropy against a shuffle", 91138.8, relative, "induced")
    yield from figures.least_label_entropies(table, "edible", {1: 0.064458, 3: 0}, 10)


STUDY = Study(
    DATA,
    {
        "The sample": _sample,
        "Edibility without a model": _edibility,
        "Odor without a model": _odor,
        "Hand-written rules": _rules,
    },
    read,
    {
        "classic": "810,8,810,40,160,4,810,1,20,7,5",
        "label": "edible",
        "priority": "label-entropy",
        "as_is": True,
    },
    _model,
)
