"""Every published figure for the mushroom and Ames data, through the public API."""

import json
import math
from functools import cache, cached_property

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import alignflow
from alignflow import Histogram, Table
from alignflow.encoding.spelling import value_order
from alignflow.flows.studies import ames
from alignflow.model.names import name_order

MODELS = {"manual": "MUSH_model_manual", "model16": "MUSH_model16", "model1": "AMES_model1"}


@cache
def frames(shared):
    raw = ames.read(shared / "data" / "ames")
    houses = ames.bucketed(raw)
    return {
        "mushroom": pd.read_csv(shared / "data" / "mushroom" / "mushroom.csv", dtype=str),
        **{"raw_train": raw.train, "raw_joint": raw.joint},
        **{"train": houses.train, "test": houses.test, "joint": houses.joint},
    }


@cache
def model(shared, name):
    return alignflow.load(shared / "reference" / "models" / f"{MODELS.get(name, name)}.json.gz")


@cache
def table(shared, name, model_name):
    joint = frames(shared)["joint"] if name in ("train", "test") else {}
    values = {column: sorted(set(joint[column]), key=value_order) for column in joint}
    loaded = model_name and model(shared, model_name)
    return Table.read(frames(shared)[name], loaded, values=values, as_is=True)


@cache
def scored(shared, name, model_name, shuffles):
    return alignflow.score(model(shared, model_name), frames(shared)[name], shuffles=shuffles)


class Case:
    """Has a method for each kind of measure in the case files."""

    def __init__(self, shared, case):
        self.shared, self.case, self.label = shared, case, case.get("label", [])
        self.model = case.get("model") and model(shared, case["model"])
        self.tree = self.model and self.model.decomposition

    @cached_property
    def table(self):
        return table(self.shared, self.case["table"], self.case.get("model"))

    @cached_property
    def variables(self):
        names = self.case["variables"]
        if names == "derived":
            names = self.model.fud.derived
        elif isinstance(names, dict):
            names = [name for name in self.table.columns if name not in names["all_except"]]
        return [*names, *self.case.get("plus", [])]

    @cached_property
    def counts(self):
        return self.table.histogram(self.variables + self.label)

    @cached_property
    def summation(self):
        return scored(self.shared, self.case["table"], self.case["model"], self.case.get("mult", 1))

    def size(self):
        return len(self.table)

    def valencies(self):
        return {name: len(self.table.values(name)) for name in self.variables}

    def volume(self):
        return str(self.table.volume(self.variables))

    def log_volume(self):
        return math.log(self.table.volume(self.variables))

    def mean_valency(self):
        return math.exp(self.log_volume() / len(self.variables))

    def effective_states(self):
        return len(self.counts)

    def sorted_counts(self):
        return sorted(self.counts.counts)

    def histogram(self):
        return sorted([*state, count] for state, count in self.counts.items())

    def value_counts(self):
        counts = {name: dict(self.table.histogram(name).items()) for name in self.variables}
        return {name: each[self.case["value"],] for name, each in counts.items()}

    def entropy(self):
        return self.counts.entropy()

    def alignment(self):
        return self.counts.alignment()

    def label_entropy(self):
        return self.counts.label_entropy(self.label)

    def label_modal_size(self):
        return self.counts.label_modal_size(self.label)

    def ambiguous_slices(self):
        slices = {}
        for (*state, label), count in self.counts.ambiguous(self.label).items():
            slices.setdefault(tuple(state), {})[label] = count
        return [slices[state] for state in sorted(slices)]

    def query_effectiveness(self):
        queries = frames(self.shared)[self.case["queries"]]
        return self.table.query_effectiveness(self.variables, queries)

    def conditional_tuples(self):
        case = self.case
        pool = self.table.fud.defined if case.get("model_variables_only") else self.table.variables
        pool = [name for name in pool if name not in case.get("exclude", [])]
        limits = {"max_size": case["kmax"], "beam_width": case["omax"], "top": case["qmax"]}
        found = self.table.conditional_tuples(self.label, pool, **limits)[: len(case["expected"])]
        if case["compare"] == "tuples_and_scores":
            scores = {each.variables: each.score for each in found}
            return [[scores.get(tuple(names)), names] for _, names in case["expected"]]
        return [
            [each.score, names] for each, (_, names) in zip(found, case["expected"], strict=True)
        ]

    def content_alignment(self):
        return self.table.content_alignment(self.variables)

    def shuffle_alignment(self):
        return self.table.shuffle_histogram(self.variables).alignment()

    def shuffle_entropy(self):
        return self.table.shuffle_histogram(self.variables).entropy()

    def shuffle_relative_entropy(self):
        if self.case["volume_of"] == "underlying":
            return self.table.relative_entropy(self.variables)
        shuffle = self.table.shuffle_histogram(self.variables)
        return self.counts.relative_entropy(shuffle, self.counts.volume)

    def relative_entropy(self):
        a, b = (pd.DataFrame({"x": range(4), "n": self.case[side]}) for side in "ab")
        size = 10 ** int(self.case["resize_b_to"].removeprefix("10^"))
        return Histogram.from_frame(a, "n").relative_entropy(Histogram.from_frame(b, "n"), size)

    def cartesian_entropy(self):
        return self.table.cartesian_histogram(self.variables).entropy()

    def cartesian_relative_entropy(self):
        return self.counts.relative_entropy(self.table.cartesian_histogram(self.variables))

    def underlying(self):
        return list(self.model.fud.underlying_of(self.variables))

    def underlying_volume(self):
        return str(self.table.volume(self.underlying()))

    def dependents_variable_count(self):
        return len(self.model.fud.dependents(self.variables).variables)

    def derived_count(self):
        return len(self.model.fud.derived)

    def underlying_count(self):
        return len(self.model.columns)

    def unused_columns(self):
        return sorted({*self.table.columns} - {*self.model.columns}, key=name_order)

    def overlap(self):
        return self.model.fud.overlaps

    def decomposition_defined_count(self):
        return len(self.tree.union)

    def nullable_defined_count(self):
        return len(self.model.fud)

    def tree_paths(self):
        paths = map(self.tree.path, range(len(self.tree)))
        return sorted([int(self.tree[position].id) for position in path] for path in paths)

    def slice_sizes(self):
        return {str(node.fud): node.events for node in self.summation.nodes}

    def node_derived_alignments(self):
        def alignment(node):
            names = [f"<<{node.id},n>,{i + 1}>" for i in range(len(node.fud.derived))]
            frame = self.table.histogram(names).to_frame()
            return Histogram.from_frame(frame[frame[names[0]] != "null"], "count").alignment()

        return {node.id: alignment(node) for node in self.tree}

    def node_mean_valencies(self):
        return {node.id: node.fud.mean_valency for node in self.tree}

    def node_alignment(self):
        return next(n.alignment for n in self.summation.nodes if n.fud == int(self.case["node"]))

    def summation_alignment(self):
        return self.summation.alignment

    def summation_density(self):
        return self.summation.density

    def reduced_decomposition(self):
        reduced = self.summation.model.reduced()
        nodes = alignflow.score(reduced, frames(self.shared)[self.case["table"]]).nodes
        union = reduced.decomposition.union
        counts = {
            name: len(getattr(union, name)) for name in ("underlying", "derived", "variables")
        }
        return {"slice_sizes": {str(node.fud): node.events for node in nodes}, **counts}

    def bucket_edges(self):
        name, every = self.case["column"], frames(self.shared)
        raw = every[self.case["table"]][name]
        buckets = every["train" if name == "SalePrice" else "joint"][f"{name}B"]
        return {
            "zero_apart": int((raw[:1460] == "0").sum()) > 100 and {*raw[buckets == "0"]} == {"0"},
            "null_becomes": next(iter(buckets[raw == "null"]), None),
            "values": sorted(set(buckets), key=value_order),
        }


def agrees(found, expected, tolerance):
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and agrees(
            [found[key] for key in expected], list(expected.values()), tolerance
        )
    if isinstance(expected, list):
        return len(found) == len(expected) and all(
            agrees(*pair, tolerance) for pair in zip(found, expected, strict=True)
        )
    return found == (approx(expected, abs=tolerance) if type(expected) is float else expected)


@pytest.mark.parametrize("name", ["mushroom", "ames"])
def test_every_published_case(shared, name):
    cases = json.loads((shared / "reference" / f"{name}.json").read_text())["cases"]
    assert len(cases) > 150
    found = [(case, getattr(Case(shared, case), case["measure"])()) for case in cases]
    wrong = {
        case["id"]: (ours, case["expected"])
        for case, ours in found
        if not agrees(ours, case["expected"], case["tolerance"])
    }
    assert not wrong


def test_the_ames_preparation_gives_the_published_table(shared):
    path = shared / "data" / "ames" / "joint-bucketed.csv"
    published, ours = pd.read_csv(path, dtype=str, keep_default_na=False), frames(shared)["joint"]
    assert ours.to_dict("list") == published.to_dict("list")


def test_the_mnist_model_survives_export_with_its_slices_and_summation(shared, tmp_path):
    figures = json.loads((shared / "reference" / "mnist.json").read_text())["figures"]
    expected = {figure["id"]: figure["expected"] for figure in figures}
    alignflow.export(model(shared, "NIST_model2"), tmp_path / "again.json.gz")
    again = alignflow.load(tmp_path / "again.json.gz")
    assert again.fingerprint == model(shared, "NIST_model2").fingerprint
    images = shared / "data" / "mnist" / "train-images-idx3-ubyte.gz"
    summation = alignflow.score(again, images, every=8, shuffles=3)
    tree = again.decomposition
    leaves = [position for position in range(len(tree)) if not tree.children[position]]
    sizes = [[summation.nodes[position].events for position in tree.path(leaf)] for leaf in leaves]
    assert sorted(sizes) == sorted(expected["model2_slices"])
    totals = {"alignment": summation.alignment, "density": summation.density}
    assert totals == approx(expected["model2_summation"], rel=0.01)
    assert len(again.fud.variables) == expected["model2_counts"]["nullable_variables"]
