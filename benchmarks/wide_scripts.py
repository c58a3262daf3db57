"""The estimators and peers of wide.py, as a user would write them. Each imports only its own needs.

python benchmarks/wide_scripts.py NAME, in a folder of inputs
"""

import pickle
import sys
from pathlib import Path


def examples(label, name="table.csv"):
    import pandas as pd

    frame = pd.read_csv(name, engine="pyarrow").drop(columns="id")
    frame["day"] = pd.to_datetime(frame["day"]).astype("int64")
    features = frame.drop(columns=["churn", "spend"])
    words = features.select_dtypes(exclude=["number", "bool"])
    return features.astype(dict.fromkeys(words, "category")), frame[label]


def fit_and_score(estimator, label):
    print(f"{estimator.fit(*examples(label)).score(*examples(label, 'test.csv')):.3f}")
    return estimator


def inducer():
    from alignflow import AlignmentInducer

    AlignmentInducer(max_fuds=3).fit_transform(examples("churn")[0])


def classifier():
    from alignflow import AlignmentClassifier

    fit_and_score(AlignmentClassifier(), "churn")


def regressor():
    from alignflow import AlignmentRegressor

    fit_and_score(AlignmentRegressor(), "spend")


def to_parquet():
    import pyarrow.csv
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.csv.read_csv("table.csv"), "table.parquet")


def group_by():
    import pandas as pd

    names = ["word1", "word2", "count1"]
    pd.read_csv("table.csv", engine="pyarrow", usecols=names).groupby(names).size()


def boosted_classifier():
    from sklearn.ensemble import HistGradientBoostingClassifier

    fitted = fit_and_score(HistGradientBoostingClassifier(random_state=0), "churn")
    Path("boosted.pickle").write_bytes(pickle.dumps(fitted))


def boosted_regressor():
    from sklearn.ensemble import HistGradientBoostingRegressor

    fit_and_score(HistGradientBoostingRegressor(random_state=0), "spend")


def boosted_predict():
    import pandas as pd

    fitted = pickle.loads(Path("boosted.pickle").read_bytes())
    pd.DataFrame(fitted.predict_proba(examples("churn")[0])).to_parquet("boosted.parquet")


def lasso():
    import pandas as pd
    from sklearn.linear_model import LassoCV
    from sklearn.preprocessing import scale

    features, label = examples("spend")
    design = pd.get_dummies(features)
    LassoCV().fit(scale(design.fillna(design.median()).astype(float)), label)


def entropy_tree():
    import numpy as np
    from sklearn.tree import DecisionTreeClassifier

    pixels, labels = np.load("images.npy"), np.load("labels.npy")
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=128, random_state=0)
    tree.fit(pixels.reshape(len(pixels), -1), labels)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
