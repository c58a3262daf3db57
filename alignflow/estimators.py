"""scikit-learn estimators. They take pandas, Polars, Arrow and NumPy data, text and gaps included.

Columns are matched by name where both the fitted and the given data have names, and else by
position. The fitted `model_` is an ordinary model, for `alignflow.save`, `predict` and the rest.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from alignflow.cluster import Cluster
from alignflow.encoding import Column
from alignflow.encoding.spelling import spell_intervals
from alignflow.errors import InputError
from alignflow.learning.examples import Examples, choose, class_target, quantity_target
from alignflow.learning.features import in_intervals
from alignflow.learning.fit import fit
from alignflow.learning.recipe import BUCKETS, Recipe
from alignflow.learning.target import Target
from alignflow.model import Model
from alignflow.model.routing import descend
from alignflow.pipeline.induce import induce
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.predict import Predictor
from alignflow.reading import Reading
from alignflow.storage.history import History
from alignflow.storage.readers import open_source

Seed = int | np.random.RandomState | None


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Turns `X` into a history."""

    model_: Model
    buckets: int | None
    pixel_values: int | None
    n_jobs: int | None
    random_state: Seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.three_d_array = True
        return tags

    def _fit_history(self, X: Any) -> tuple[History, Any, Reading]:
        """Every column is kept, as estimators do, even one that looks like an identifier."""
        data = self._tabular(X)
        reading = Reading(buckets=self.buckets, pixel_values=self.pixel_values)
        source = open_source(data, reading)
        self._names = () if source.image_shape else source.columns
        self._reading = reading
        validate_data(self, data, skip_check_array=True)
        history = load_history(data, replace(reading, keep=self._names))
        own = history.encoding
        intervals = replace(own, columns=tuple(map(in_intervals, own.columns)))
        return history.under(intervals), data, reading

    def _history(self, X: Any) -> History:
        check_is_fitted(self)
        data = self._tabular(X)
        if not (hasattr(self, "feature_names_in_") and _has_names(data)):
            validate_data(self, data, reset=False, skip_check_array=True)
            if self._names and len(data.shape) == 2:
                data = _named(data, self._names)
        return Predictor(self.model_).read(data, self._reading)

    def _tabular(self, X: Any) -> Any:
        """Leave a frame as it is, with its columns' types, and make an array of anything else."""
        if hasattr(X, "columns") and not self.pixel_values:
            return pa.table(X) if isinstance(X, pa.RecordBatch) else X
        return check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)

    def _cluster(self) -> Cluster:
        """Threads: one by default, and one a core for a negative `n_jobs`."""
        return Cluster(None if (self.n_jobs or 1) < 0 else self.n_jobs or 1, processes=False)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def apply(self, X: Any) -> NDArray[np.str_]:
        """The name of the slice that each row ends in, as `alignflow predict` gives it."""
        shards, predictor = self._history(X).shards, Predictor(self.model_)
        found = (predictor.slices(shard.read()) for shard in shards)
        return np.concatenate([np.array(each.names)[each.numbers] for each in found])


class AlignmentInducer(TransformerMixin, _Estimator):  # type: ignore[misc]
    """Induce a tree without labels, and give each row's derived variables as features of 0 and 1.

    There is one feature for each value of each fud's derived variables. It is 1 if the row reaches
    that fud and has that value.

    Args:
        max_fuds: the most slices to search; 0 lets the tree stop by itself.
        buckets: the most intervals for a column of numbers or dates.
        pixel_values: read the rows as images of bytes, and give each pixel this many values.
        limits: other limits of the search by name, such as `{"effort": 0}`.
        sparse_output: whether `transform` gives a sparse array.

    Attributes:
        result_: the model with its scores, as `alignflow.induce` gives it.
    """

    def __init__(
        self,
        *,
        max_fuds: int = 20,
        buckets: int | None = None,
        pixel_values: int | None = None,
        limits: Mapping[str, int] | None = None,
        sparse_output: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.max_fuds = max_fuds
        self.buckets = buckets
        self.pixel_values = pixel_values
        self.limits = limits
        self.sparse_output = sparse_output
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        limits = _plain({"max_fuds": self.max_fuds, "seed": self._seed(), **(self.limits or {})})
        with self._cluster() as cluster:
            self.result_ = induce(self._fit_history(X)[0], cluster=cluster, **limits)
        self.model_ = self.result_.model
        return self

    def transform(self, X: Any) -> Any:
        history, tree = self._history(X), self.model_.decomposition
        firsts = np.cumsum([0, *(sum(node.fud.shape) for node in tree)])
        blocks = []
        for shard in history.shards:
            ones = [np.empty((2, 0), np.int32)]
            for position, visit in descend(tree, shard.read(), history.encoding.rows):
                shape = tree[position].fud.shape
                starts = firsts[position] + np.cumsum([0, *shape[:-1]])
                for start, values in zip(
                    starts, np.unravel_index(visit.states, shape), strict=True
                ):
                    ones.append(np.array([visit.events, start + values], np.int32))
            places = np.hstack(ones)
            cells = np.ones(places.shape[1], np.float32), tuple(places)
            blocks.append(sparse.csr_array(cells, shape=(shard.events, firsts[-1])))
        features = sparse.vstack(blocks, "csr")
        return features if self.sparse_output else features.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """`f2_v1_0` is the value 0 of the first derived variable of fud 2."""
        check_is_fitted(self)
        names = [
            f"f{node.id}_v{number}_{value}"
            for node in self.model_.decomposition
            for number, valency in enumerate(node.fud.shape, 1)
            for value in range(valency)
        ]
        return np.array(names, object)


class _Supervised(_Estimator):
    def __init__(
        self,
        *,
        method: str = Recipe.method,
        decompositions: int = Recipe.decompositions,
        max_trees: int = Recipe.max_trees,
        distortions: int | None = None,
        buckets: int = BUCKETS,
        pixel_values: int | None = None,
        limits: Mapping[str, int] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.decompositions = decompositions
        self.max_trees = max_trees
        self.distortions = distortions
        self.buckets = buckets
        self.pixel_values = pixel_values
        self.limits = limits
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: Any, y: Any, label: Column, labels: NDArray[Any], target: Target) -> Self:
        own = ("method", "decompositions", "max_trees", "distortions")
        options = _plain({name: getattr(self, name) for name in own})
        recipe = Recipe(**options, limits=_plain(self.limits or {}), seed=self._seed())
        history, data, reading = self._fit_history(X)
        check_consistent_length(range(history.events), labels)
        name = str(getattr(y, "name", None) or label.name)
        while name in history.encoding:
            name += "_"
        chosen = choose(np.ones(history.events, bool), history, target.outputs, recipe.seed)
        label, labels, target = replace(label, name=name), labels[chosen], target[chosen]
        examples = Examples.of(history, label, labels, target, chosen, (data, reading))
        with self._cluster() as cluster:
            scored, self.validation_ = fit(examples, recipe, cluster)
        self.model_ = scored.model
        return self

    def _responses(self, X: Any) -> NDArray[np.float64]:
        shards = self._history(X).shards
        with self._cluster() as cluster:
            return np.concatenate(cluster.map(Predictor(self.model_).respond, shards))


class AlignmentClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """Predict a class from the columns and from the slices of trees induced without it.

    Args:
        method: "accurate" for a sum of many terms, or "tree" for one readable tree.
        decompositions: the induced trees to take features from; 0 for none.
        max_trees: the most boosted trees, for a table.
        distortions: distorted copies of each image to learn from; by default, more for fewer.
        buckets: the most intervals for a column of numbers or dates.
        pixel_values: read the rows as images of bytes, and give each pixel this many values.
            An array of bytes with the shape (images, height, width) is always read as images.
        limits: limits of the searches by name, such as `{"max_fuds": 7}`.

    Attributes:
        validation_: figures from the cross-validation that chose the settings, if there was one.
    """

    def fit(self, X: Any, y: Any) -> Self:
        known = _labels(y, None)
        check_classification_targets(known)
        self.classes_, labels = np.unique(known, return_inverse=True)
        label = Column("label", tuple(map(str, self.classes_)))
        return self._fit(X, y, label, labels, class_target(labels, label))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._responses(X)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self._responses(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class AlignmentRegressor(RegressorMixin, _Supervised):  # type: ignore[misc]
    """Predict a quantity. The arguments and attributes are those of `AlignmentClassifier`.

    For a label such as a price, fit its logarithm, as `TransformedTargetRegressor` does.
    """

    def fit(self, X: Any, y: Any) -> Self:
        quantities = _labels(y, np.float64)
        edges = np.unique(np.quantile(quantities, np.arange(1, 10) / 10, method="lower"))
        label = Column(
            "label", spell_intervals(edges.tolist(), "number"), "number", (*edges.tolist(),)
        )
        return self._fit(
            X, y, label, edges.searchsorted(quantities), quantity_target(quantities, False)
        )

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._responses(X)


def _labels(y: Any, dtype: Any) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    checked = check_array(y, ensure_2d=False, dtype=dtype, ensure_min_samples=2, input_name="y")
    return np.asarray(column_or_1d(checked, warn=True))


def _has_names(data: Any) -> bool:
    names = getattr(data, "column_names" if isinstance(data, pa.Table) else "columns", [None])
    return all(isinstance(name, str) for name in names)


def _named(data: Any, names: tuple[str, ...]) -> pa.Table:
    source = open_source(data, Reading())
    batches = [batch for piece in source.pieces for batch in piece(source.columns)]
    return pa.concat_tables(batches, promote_options="permissive").rename_columns(names)


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """Searches over a grid pass NumPy's integers."""
    return {name: int(n) if isinstance(n, np.integer) else n for name, n in options.items()}
