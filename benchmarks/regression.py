"""Time column selection beside scikit-learn and statsmodels, and whole regressions by size.

    python benchmarks/regression.py DATA [ROWS]

DATA/ames holds AmesHousing.txt. Install `statsmodels` beside alignflow in a temporary environment.
Every time is CPU time on one thread. The large table repeats the training houses, with noise.
"""

import math
import os
import resource
import sys
import tempfile
import time

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from alignflow.flows.studies import cleaning
from alignflow.flows.studies.regression import baseline
from alignflow.pipeline.rows import open_rows
from alignflow.reading import Reading
from alignflow.regression import selection
from alignflow.regression.design import Design
from alignflow.regression.moments import add_up


def timed(name, function):
    start = time.process_time()
    result = function()
    print(f"{name:58}{(seconds := time.process_time() - start):9.4f} s")
    return seconds, result


def screened_by_scikit_learn(matrix, target):
    folds = KFold(10, shuffle=True, random_state=42)
    path = LassoCV(cv=folds).fit(scale(matrix), target)
    means, errors = path.mse_path_.mean(axis=1), path.mse_path_.std(axis=1, ddof=1) / math.sqrt(10)
    penalty = path.alphas_[np.argmax(means <= (means + errors)[means.argmin()])]
    return np.flatnonzero(Lasso(penalty).fit(scale(matrix), target).coef_)


def pruned_by_refitting(matrix, target, columns, criterion):
    def score(kept):
        return getattr(sm.OLS(target, sm.add_constant(matrix[:, kept])).fit(), criterion)

    kept, least = list(columns), score(columns)
    while True:
        best, rest = min((score(rest := [c for c in kept if c != out]), rest) for out in kept)
        if best >= least:
            return kept
        kept, least = rest, best


def compare_selection(train):
    reading = Reading(label=cleaning.LABEL, types=("MS_SubClass=category",))
    with open_rows(train, reading) as rows:
        design = Design.fit(rows, cleaning.LABEL, True, [cleaning.ID])
        [shard], every = design.shards(rows), np.arange(len(design.names))
        matrix, target = design.matrix(shard.rows.load()).T, design.target(shard.rows.load())
        adding, sums = timed("cross-products", lambda: add_up(design, [shard], rows.cluster, 42))
    screening, lasso = timed("LASSO", lambda: selection.screen(sums, every).columns)
    costs = {"aic": 2, "bic": math.log(len(train))}
    pruning, ours = timed(
        "backward AIC and BIC",
        lambda: [selection.backward(sums.total, lasso, k)[0].tolist() for k in costs.values()],
    )
    peer, _ = timed("LASSO, scikit-learn", lambda: screened_by_scikit_learn(matrix, target))
    refitting, theirs = timed(
        "backward AIC and BIC, statsmodels",
        lambda: [pruned_by_refitting(matrix, target, lasso, name) for name in costs],
    )
    assert ours == theirs
    print(f"Same columns: {len(lasso)}, {len(ours[0])} and {len(ours[1])}.")
    print(f"Backward searches: {refitting / pruning:,.0f} times faster.")
    print(f"All selection: {(peer + refitting) / (adding + screening + pruning):.0f} times faster.")


def main(data, size="1000000"):
    train, test = cleaning.split(cleaning.clean(cleaning.read(cleaning.DATA.folder(data))))
    baseline(train, test)
    compare_selection(train)
    timed(
        f"regress, with all its figures: {len(train):,} rows",
        lambda: baseline(train, test).to_json(),
    )
    random, part = np.random.default_rng(0), 50_000
    with tempfile.TemporaryDirectory() as folder:
        for number in range(parts := int(size) // part):
            rows = train.sample(part, replace=True, random_state=random)
            rows[cleaning.LABEL] *= random.lognormal(0, 0.05, part)
            rows.to_parquet(f"{folder}/{number:04}.parquet", index=False)
        timed(
            f"the same from Parquet: {parts * part:,} rows",
            lambda: baseline(folder, test).to_json(),
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
