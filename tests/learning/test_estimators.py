import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from segmented import segmented_table
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from strokes import strokes

import alignflow
from alignflow import AlignmentClassifier, AlignmentInducer, AlignmentRegressor

SMALL = {"max_fuds": 2, "limits": {"effort": 0}}
FRAME = segmented_table(600).to_pandas()
X, y = FRAME.drop(columns="outcome"), FRAME.outcome


@pytest.mark.parametrize(
    "estimator",
    [
        AlignmentInducer(**SMALL),
        AlignmentClassifier(max_trees=10, decompositions=1),
        AlignmentClassifier(method="tree"),
        AlignmentRegressor(max_trees=10, decompositions=1),
    ],
    ids=repr,
)
def test_scikit_learns_checks_pass(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_every_kind_of_table_gives_the_same_answers():
    frame = X.assign(amount=np.where(X.noise == "v0", np.nan, X.index / 7))
    kinds = frame, pl.from_pandas(frame), pa.table(frame), frame.to_numpy()
    fitted = [AlignmentClassifier(max_trees=20).fit(table, y) for table in kinds]
    expected = fitted[0].predict_proba(frame)
    # Shuffles are keyed by column name, so an array gives another model.
    assert len({estimator.model_.fingerprint for estimator in fitted[:3]}) == 1
    for estimator in fitted:
        assert len({estimator.predict_proba(table).tobytes() for table in kinds}) == 1
    reordered = frame[frame.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(fitted[0].predict_proba(reordered), expected)
    with pytest.raises(ValueError, match="no column 'kind'"):
        fitted[0].predict(frame.drop(columns="kind"))


def test_a_fitted_model_is_an_ordinary_one(tmp_path):
    estimator = AlignmentRegressor(max_trees=20).fit(X, (y == "v1") * 2.5)
    alignflow.save(estimator.model_, tmp_path / "model.json")
    table = alignflow.predict(tmp_path / "model.json", X)
    np.testing.assert_array_equal(table["prediction"], estimator.predict(X))
    np.testing.assert_array_equal(table["slice"], estimator.apply(X))


def test_features_are_the_derived_values_of_the_fuds_that_a_row_reaches():
    inducer = AlignmentInducer(**SMALL).set_output(transform="pandas")
    features = inducer.fit_transform(X)
    assert inducer.result_.fuds == 2
    for node in inducer.model_.decomposition:
        own = features.filter(like=f"f{node.id}_")
        assert own.sum(axis=1).eq(len(node.fud.derived)).sum() == node.events
    assert len(features.drop_duplicates()) == len(set(inducer.apply(X)))
    thin = AlignmentInducer(**SMALL, sparse_output=True).fit_transform(X)
    np.testing.assert_array_equal(thin.toarray(), features)


def test_a_grid_search_tunes_the_inducer_in_a_pipeline():
    pipeline = make_pipeline(AlignmentInducer(**SMALL), LogisticRegression())
    grid = {"alignmentinducer__max_fuds": np.array([1, 3])}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(
        X.drop(columns="kind"), X.kind
    )
    assert search.best_score_ > 0.4


def test_images_may_be_cubes_or_rows_of_bytes():
    images, labels = strokes(200)
    options = {"pixel_values": 2, "distortions": 0, "limits": {"max_fuds": 5}}
    cubes, rows = (
        AlignmentClassifier(**options).fit(data, labels).predict_proba(data)
        for data in (images, images.reshape(200, -1).astype(float))
    )
    np.testing.assert_array_equal(cubes, rows)


def test_digits_are_read_well():
    digits, labels = load_digits(return_X_y=True)
    estimator = AlignmentClassifier(max_trees=30).fit(digits[::2], labels[::2])
    assert estimator.score(digits[1::2], labels[1::2]) > 0.94
