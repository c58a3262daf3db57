"""Compare trained models with boosted trees on held-out rows. Everything runs on one thread.

    python benchmarks/accuracy.py DATA [NAME ...] [--validate]

DATA is a folder with mnist/ and fashion-mnist/ (IDX files), adult/{train,test}.parquet,
mushroom/mushroom.csv, kddcup99/kddcup99-10pct.parquet and ames/train.csv. A table that comes with
no test set is cut into folds. With --validate no published test set is read: the last sixth of
the training rows stands in for it. Use that to try out settings.
"""

import argparse
import gzip
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from alignflow import AlignmentClassifier, AlignmentRegressor

PIXEL_VALUES = {"mnist": 2, "fashion-mnist": 8}
BUNDLED = ("digits", "breast_cancer", "wine", "diabetes")
NAMES = (*PIXEL_VALUES, "adult", "mushroom", "kddcup99", "ames", *BUNDLED)
QUANTITIES = ("ames", "diabetes")


def read_idx(folder, part):
    def read(kind, header):
        content = gzip.decompress((folder / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def labelled(frame, label):
    texts = dict.fromkeys(
        frame.select_dtypes(exclude="number").columns.difference([label]), "category"
    )
    return frame.drop(columns=label).astype(texts), frame[label].to_numpy()


def read_table(data, name):
    if name in BUNDLED:
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    if name == "mushroom":
        return labelled(pd.read_csv(data / "mushroom/mushroom.csv"), "edible")
    if name == "ames":
        frame = pd.read_csv(data / "ames/train.csv", index_col="Id")
        return labelled(frame.assign(SalePrice=np.log(frame.SalePrice)), "SalePrice")
    # Most rows are repeats, which would leak into the test. The peer fails on a class of one row.
    frame = pd.read_parquet(data / "kddcup99/kddcup99-10pct.parquet").drop_duplicates()
    return labelled(frame.groupby("label").filter(lambda rows: len(rows) >= 10), "label")


def splits(data, name, validate):
    """Pairs of training and test sets, each (X, y)."""
    if name in PIXEL_VALUES:
        training, test = (partial(read_idx, data / name, part) for part in ("train", "t10k"))
    elif name == "adult":
        training, test = (
            lambda part=part: labelled(pd.read_parquet(data / f"adult/{part}.parquet"), "income")
            for part in ("train", "test")
        )
    else:
        X, y = read_table(data, name)
        folds = [*KFold(5, shuffle=True, random_state=1).split(y)][: 1 if len(y) > 5000 else 5]
        return [[(X.take(rows, axis=0), y[rows]) for rows in fold] for fold in folds]
    X, y = training()
    cut = 5 * len(y) // 6
    return [((X[:cut], y[:cut]), (X[cut:], y[cut:])) if validate else ((X, y), test())]


def contestants(name):
    """Each one's title, estimator and view of the data."""
    ours = AlignmentRegressor if name in QUANTITIES else AlignmentClassifier
    values = PIXEL_VALUES.get(name)
    yield "ours", ours(pixel_values=values), lambda X: X
    yield "not induced", ours(pixel_values=values, decompositions=0), lambda X: X
    yield "one tree", ours(pixel_values=values, method="tree"), lambda X: X
    if values:
        from lightgbm import LGBMClassifier

        peer = LGBMClassifier(n_jobs=1, verbose=-1)
        yield "LightGBM, same values", peer, lambda X: X.reshape(len(X), -1) // (256 // values)
        yield "LightGBM, bytes", peer, lambda X: X.reshape(len(X), -1)
    else:
        peer = (
            HistGradientBoostingRegressor if name in QUANTITIES else HistGradientBoostingClassifier
        )
        yield "HistGradientBoosting", peer(random_state=0), lambda X: X


def compare(name, pairs, only):
    for title, estimator, view in contestants(name):
        if only and title not in only:
            continue
        started = time.process_time()
        guesses = [estimator.fit(view(X), y).predict(view(test[0])) for (X, y), test in pairs]
        seconds = (time.process_time() - started) / len(pairs)
        guess, truth = np.concatenate(guesses), np.concatenate([y for _, (_, y) in pairs])
        if name in QUANTITIES:
            figure = f"RMSE {np.sqrt(np.mean((guess - truth) ** 2)):.4g}"
        else:
            figure = f"{np.mean(guess == truth):.2%}"
        print(f"{name:14} {title:22} {figure:>12} of {len(truth):6,} {seconds:7.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--only", action="append", metavar="TITLE", help="run just this contestant")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no data set {unknown.pop()}")
    AlignmentClassifier(max_trees=1).fit(*datasets.load_wine(return_X_y=True))  # Loads the kernels.
    with threadpool_limits(1):
        for name in options.names or NAMES:
            compare(name, splits(options.data, name, options.validate), options.only)


if __name__ == "__main__":
    main()
