"""Imported models against their own libraries, on the rows that trip importers up."""

import json

import numpy as np
import pandas as pd
import pytest

import alignflow
from alignflow.errors import InputError

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")


def xgb(kind="XGBRegressor", **options):
    return getattr(xgboost, kind)(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | options)


def lgb(kind="LGBMRegressor", **options):
    small = {"n_estimators": 8, "num_leaves": 8, "min_child_samples": 5, "min_data_per_group": 5}
    return getattr(lightgbm, kind)(**small | {"n_jobs": 1, "verbose": -1} | options)


def table(seed=0, gaps=0.0, rows=300):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "log size": np.log(random.integers(1, 60, rows)),
            "change": random.integers(-3, 4, rows) * 0.1,
            "noise": random.normal(size=rows),
        }
    )
    target = frame["log size"] + 4 * frame["change"].abs() + (frame["change"] == 0)
    holes = random.random(frame.shape) < gaps
    return frame.mask(holes), target + 2 * holes[:, 0] + random.random(rows) + 1


def assert_agrees(model, frame, expected=None, source=None):
    """The predictions are the library's, and rows with the same literals have the same leaves."""
    reasons = alignflow.explain(source or model, frame)
    expected = model.predict(frame) if expected is None else expected
    assert [reason.prediction for reason in reasons] == pytest.approx(expected, rel=2e-5, abs=1e-6)
    leaves = model.apply(frame) if hasattr(model, "apply") else model.predict(frame, pred_leaf=True)
    pairs = {(reason.literals, row.tobytes()) for reason, row in zip(reasons, leaves, strict=True)}
    assert len(pairs) == len(dict(pairs)) == len({row for _, row in pairs})
    return reasons


def test_xgboost_compares_in_single_precision():
    frame, target = table()
    assert_agrees(
        xgb().fit(frame, target), pd.concat([frame, frame * (1 - 1e-9), frame * (1 - 1e-7)])
    )


def test_lightgbm_goes_left_on_a_threshold():
    frame, target = table()
    model = lgb().fit(frame, target)
    splits = model.booster_.trees_to_dataframe().dropna(subset="threshold")
    on = frame[: len(splits)].copy()
    for row, (feature, threshold) in enumerate(splits[["split_feature", "threshold"]].to_numpy()):
        on.loc[row, feature.replace("_", " ")] = threshold
    assert_agrees(model, pd.concat([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)]))


@pytest.mark.parametrize("trained_with", [0, 0.2])
@pytest.mark.parametrize("make", [xgb, lgb, lambda: lgb(zero_as_missing=True)])
def test_missing_values_take_each_nodes_own_way(make, trained_with):
    model, frame = make().fit(*table(gaps=trained_with)), table(1, gaps=0.2)[0]
    texts = {each.text for reason in assert_agrees(model, frame) for each in reason.conditions}
    assert any(text.endswith(" or missing") for text in texts)


@pytest.mark.parametrize(
    "model",
    [
        xgb(objective="reg:gamma"),
        xgb(objective="count:poisson"),
        xgb(booster="dart", rate_drop=0.5),
        xgb(num_parallel_tree=2, subsample=0.7),
        xgb(gamma=1e9),
        lgb(objective="tweedie"),
        lgb(boosting_type="rf", subsample=0.7, subsample_freq=1),
        lgb(min_split_gain=1e9),
    ],
)
def test_bases_links_and_weights(model):
    frame, target = table()
    assert_agrees(model.fit(frame, target), frame)
    reason = alignflow.explain(model, frame, 0, within=0.2)
    assert 0.8 * reason.prediction <= reason.bound[0] <= reason.bound[1] <= 1.2 * reason.prediction


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "make", [lambda: xgb("XGBClassifier"), lambda: lgb("LGBMClassifier", sigmoid=2)]
)
def test_classifiers_keep_their_class_under_shorter_reasons(make, classes):
    frame, target = table()
    frame = frame.round(2)
    model = make().fit(frame, np.digitize(target, [5, 6][: classes - 1]))
    assert_agrees(model, frame, model.predict_proba(frame)[:, 1] if classes == 2 else None)
    predicted = model.predict(frame)
    for row, reason in enumerate(alignflow.explain(model, frame[:40], shorter=True)):
        met = np.ones(len(frame), bool)
        for each in reason.conditions:
            met &= frame[each.attribute].map(each.ranges[0].holds)
        assert {*predicted[met]} == {predicted[row]}


@pytest.mark.parametrize("make", [lambda: xgb(enable_categorical=True), lgb])
@pytest.mark.parametrize(
    "levels", [[*"abcdefgh"], [5, 30, 7, 100, 2, 9, 8, 1], [*"abcdef", "007", " x"]]
)
def test_native_categories_are_matched_by_name(make, levels, tmp_path):
    frame, target = table()
    codes = np.random.default_rng(2).integers(-1, len(levels), len(frame))
    frame["kind"] = pd.Categorical.from_codes(codes, levels)
    model = make().fit(frame, target + 3 * (codes % 3))
    reasons = assert_agrees(model, frame)
    assert any(each.levels for reason in reasons for each in reason.conditions)
    frame.iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    assert alignflow.explain(model, tmp_path / "rows.csv") == reasons


def test_trees_past_the_best_iteration_are_left_out(tmp_path):
    frame, target = table()
    held = [(table(1)[0], table(1)[1])]
    model = xgb(n_estimators=60, learning_rate=0.9, early_stopping_rounds=5)
    model.fit(frame, target, eval_set=held, verbose=False).save_model(tmp_path / "model.json")
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_agrees(model, frame, source=tmp_path / "model.json")


@pytest.mark.parametrize("make", [xgb, lgb])
def test_features_without_names_go_by_position(make):
    frame, target = table()
    model = make().fit(frame.to_numpy(), target)
    reasons = alignflow.explain(model, frame.assign(y=target), label="y")
    assert [each.prediction for each in reasons] == pytest.approx(model.predict(frame.to_numpy()))
    with pytest.raises(InputError, match="no names"):
        alignflow.explain(model, frame.assign(y=target))


def test_odd_files_are_read_or_refused(tmp_path):
    frame, target = table()
    model, path = xgb().fit(frame, target), tmp_path / "model.json"
    text = model.get_booster().save_raw("json").decode()
    base = json.loads(text)["learner"]["learner_model_param"]["base_score"]
    path.write_text(text.replace(base, base.strip("[]")))
    assert_agrees(model, frame, source=path)
    for damaged, message in [
        (text.replace("reg:squarederror", "rank:ndcg").encode(), "rank:ndcg, is not supported"),
        (text[:900].encode(), "malformed"),
        (text.replace('"left_children":[1,', '"left_children":[0,').encode(), "two parents"),
        (model.get_booster().save_raw("ubj"), r"ends in \.json"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            alignflow.explain(path, frame)


def test_data_that_the_model_cannot_take_is_refused():
    frame, target = table()
    model = xgb().fit(frame, target)
    for data, message in [
        (frame.drop(columns="change"), "'change', which the data lacks"),
        (frame.assign(change="up"), "holds 'up'"),
        (frame.assign(change=["oops", *frame["noise"][1:].astype(str)]), "text among its numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            alignflow.explain(model, data)
    accented = frame.assign(kind=pd.Categorical(["é", "z"] * 150))
    with pytest.raises(InputError, match="not ASCII"):
        alignflow.explain(xgb(enable_categorical=True).fit(accented, target), accented)
