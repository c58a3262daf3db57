"""XGBoost and LightGBM models, read without those libraries."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from alignflow.errors import InputError
from alignflow.reasons.boosted import BoostedTrees, Predicate, Split, Tree, splits_of
from alignflow.reasons.goal import Link
from alignflow.storage import files
from alignflow.storage.model_file import MAX_MODEL_BYTES
from alignflow.storage.readers.source import open_data

_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
    "reg:quantileerror regression regression_l1 huber fair quantile mape",
    "log": "reg:gamma reg:tweedie count:poisson gamma tweedie poisson",
    "logit": "reg:logistic binary:logistic binary cross_entropy",
    "softmax": "multi:softmax multi:softprob multiclass",
}
_XGBOOST, _XGBOOST_BINARY = re.compile(rb'\s*\{\s*"learner"'), (b"{L\0", b"binf")
_LIGHTGBM = re.compile(rb"tree\r?\n")
_LIGHTGBM_ZERO = float(np.float32(1e-35))


def load_trees(model: Any) -> BoostedTrees:
    """Import a file saved by XGBoost (JSON) or LightGBM (text), or a model of either in memory."""
    name = files.redact(model) if files.is_location(model) else "The model"
    content = _content(model)
    try:
        if content.startswith(_XGBOOST_BINARY):
            raise InputError("it is in a binary format. Save it under a name that ends in .json")
        if _LIGHTGBM.match(content):
            return _lightgbm(content.decode())
        return _xgboost(json.loads(content)["learner"])
    except InputError as error:
        fault = str(error)
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        fault = f"a field is missing or malformed ({error}). Save the model again"
    raise InputError(f"{name} cannot be explained: {fault}.")


def holds_trees(url: files.Location) -> bool:
    """Whether a file begins as those of XGBoost or LightGBM do."""
    try:
        with open_data(os.fspath(url)) as file:
            head = file.read(256)
    except InputError:  # A run directory, or a fault for the other loader to name.
        return False
    return bool(_XGBOOST.match(head) or _LIGHTGBM.match(head)) or head.startswith(_XGBOOST_BINARY)


def _content(model: Any) -> bytes:
    if files.is_location(model):
        with open_data(os.fspath(model)) as file:
            content = file.read(MAX_MODEL_BYTES + 1)
        if len(content) > MAX_MODEL_BYTES:
            raise InputError(f"{files.redact(model)} is over {MAX_MODEL_BYTES:,} bytes, the limit.")
        return content
    if hasattr(model, "get_booster"):
        if model.missing is not None and not math.isnan(model.missing):
            raise InputError(f"The model takes {model.missing} as missing. Train it with NaN.")
        model = model.get_booster()
    if hasattr(model, "save_raw"):
        return bytes(model.save_raw("json"))
    if hasattr(booster := getattr(model, "booster_", model), "model_to_string"):
        return str(booster.model_to_string()).encode()
    raise InputError(f"A {type(model).__name__} is not a model that can be explained.")


def _link(objective: str) -> Link:
    for link, objectives in _OBJECTIVES.items():
        if objective in objectives.split():
            return link
    raise InputError(f"its objective, {objective}, is not supported")


def _assemble(root: int, read: Callable[[int], float | tuple[Predicate, int, int]]) -> Tree:
    """Build a tree from a reader of nodes, which gives a leaf, or a test and its two children."""
    nodes: dict[int, Any] = {}
    order = [root]
    for number in order:
        if number in nodes:
            raise ValueError("a node has two parents")
        nodes[number] = node = read(number)
        order += node[1:] if isinstance(node, tuple) else ()
    for number in reversed(order):
        if isinstance(node := nodes[number], tuple):
            nodes[number] = Split(node[0], nodes[node[1]], nodes[node[2]])
    tree: Tree = nodes[root]
    return tree


def _levels(trees: Sequence[Tree], known: Mapping[str, Sequence[Any]]) -> dict[str, dict[int, str]]:
    """Name each categorical feature's codes. Where training gave no names, they name themselves."""
    levels = {feature: dict(enumerate(map(str, names))) for feature, names in known.items()}
    for test in (split.test for tree in trees for split in splits_of(tree)):
        if test.op == "in" and test.feature not in known:
            levels.setdefault(test.feature, {}).update((code, str(code)) for code in test.operand)
    return {feature: dict(sorted(codes.items())) for feature, codes in levels.items()}


def _xgboost(learner: Mapping[str, Any]) -> BoostedTrees:
    parameters, booster = learner["learner_model_param"], learner["gradient_booster"]
    if booster["name"] == "gblinear" or int(parameters.get("num_target", 1)) > 1:
        raise InputError("it is a linear booster or has several targets")
    model, link = booster.get("gbtree", booster)["model"], _link(learner["objective"]["name"])
    names = learner.get("feature_names")
    features = names or [f"f{position}" for position in range(int(parameters["num_feature"]))]
    records, outputs = model["trees"], max(int(parameters["num_class"]), 1)
    if (best := learner["attributes"].get("best_iteration")) is not None:
        each_round = outputs * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
        records = records[: (int(best) + 1) * each_round]
    if any(int(record["tree_param"].get("size_leaf_vector", 1)) > 1 for record in records):
        raise InputError("its leaves hold vectors. Train it with one output for each tree")
    weights = booster.get("weight_drop", [1.0] * len(records))
    trees = [
        _assemble(0, partial(_xgboost_node, record, features, weight))
        for record, weight in zip(records, weights, strict=False)
    ]
    base = np.resize(np.array(json.loads(parameters["base_score"]), float), outputs).tolist()
    if link in ("log", "logit"):
        base = [math.log(base[0] / (1 - base[0]) if link == "logit" else base[0])]
    encodings = zip(features, model.get("cats", {}).get("enc", ()), strict=False)
    known = {name: _xgboost_levels(name, each) for name, each in encodings if each["values"]}
    types = zip(features, learner.get("feature_types", ()), strict=False)
    binary = [name for name, kind in types if kind == "i"]
    classes = model["tree_info"][: len(trees)]
    levels = _levels(trees, known)
    return BoostedTrees(
        features, trees, base, link, classes, levels, binary, True, named=bool(names)
    )


def _xgboost_node(
    record: Mapping[str, Any], features: Sequence[str], weight: float, node: int
) -> float | tuple[Predicate, int, int]:
    left, value = record["left_children"][node], float(record["split_conditions"][node])
    if left == -1:
        return value * weight
    test = Predicate(features[record["split_indices"][node]], ">=", value)
    if record.get("categories_nodes") and record["split_type"][node]:
        place = record["categories_nodes"].index(node)
        start, size = record["categories_segments"][place], record["categories_sizes"][place]
        test = Predicate(test.feature, "in", frozenset(record["categories"][start : start + size]))
    missing = not record["default_left"][node]
    return test._replace(missing=missing), left, record["right_children"][node]


def _xgboost_levels(feature: str, encoding: Mapping[str, Any]) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    if not all(0 <= byte < 128 for byte in encoding["values"]):
        # XGBoost counts these names' lengths in characters but stores bytes, and so cuts them up.
        raise InputError(
            f"XGBoost does not save the levels of {feature!r} intact, since they are not ASCII. "
            "Train it on their codes"
        )
    text = bytes(encoding["values"]).decode()
    return [text[start:stop] for start, stop in pairwise(encoding["offsets"])]


def _lightgbm(text: str) -> BoostedTrees:
    body, rest = text.split("end of trees", 1)
    head, *records = (
        dict(line.partition("=")[::2] for line in block.splitlines())
        for block in re.split(r"(?m)^Tree=", body)
    )
    objective, *options = head.get("objective", "custom").split()
    if "sqrt" in options or any(record.get("is_linear") == "1" for record in records):
        raise InputError("it has linear leaves or a square-root label")
    link, features = _link(objective), head["feature_names"].split(" ")
    outputs = int(head["num_tree_per_iteration"])
    scale = float(dict(each.partition(":")[::2] for each in options).get("sigmoid", 1))
    scale /= len(records) // outputs if "average_output" in head else 1
    fields = ({key: value.split() for key, value in record.items()} for record in records)
    trees = [
        _assemble(
            0 if int(each["num_leaves"][0]) > 1 else ~0,
            partial(_lightgbm_node, each, features, scale),
        )
        for each in fields
    ]
    return BoostedTrees(
        features,
        trees,
        [0.0] * outputs,
        link,
        [position % outputs for position in range(len(trees))],
        _levels(trees, _lightgbm_levels(rest, features)),
        tiny=_LIGHTGBM_ZERO,
        named=features != [f"Column_{position}" for position in range(len(features))],
    )


def _lightgbm_node(
    record: Mapping[str, list[str]], features: Sequence[str], scale: float, node: int
) -> float | tuple[Predicate, int, int]:
    if node < 0:
        return float(record["leaf_value"][~node]) * scale
    feature, threshold = features[int(record["split_feature"][node])], record["threshold"][node]
    left, right, flags = (
        int(record[key][node]) for key in ("left_child", "right_child", "decision_type")
    )
    if flags & 1:
        start, stop = map(int, record["cat_boundaries"][int(threshold) : int(threshold) + 2])
        words = np.array(record["cat_threshold"][start:stop], "<u4")
        codes = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
        return Predicate(feature, "in", frozenset(codes.tolist())), right, left
    test, default = Predicate(feature, ">", float(threshold)), not flags & 2
    if abs(test.operand) == _LIGHTGBM_ZERO:  # These two thresholds only set zero apart.
        test = Predicate(feature, ">" if test.operand > 0 else ">=", 0.0)
    match flags >> 2:
        case 0:  # Training met no gap, so one counts as zero.
            return test._replace(missing=float(threshold) < 0), left, right
        case 1:
            return test._replace(missing=default, zero=default), left, right
    return test._replace(missing=default), left, right


def _lightgbm_levels(tail: str, features: Sequence[str]) -> dict[str, list[Any]]:
    stored = re.search(r"(?m)^pandas_categorical:(.*)", tail)
    if not stored or not (levels := json.loads(stored[1])):
        return {}
    listed = re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]", tail)
    positions = sorted(map(int, listed[1].split(","))) if listed else []
    if len(positions) != len(levels):
        raise InputError(
            "the file does not say which columns its levels belong to. Train it with all "
            "categorical features, and no others, as unordered pandas categories"
        )
    return {features[position]: each for position, each in zip(positions, levels, strict=True)}
