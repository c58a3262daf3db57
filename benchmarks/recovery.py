"""Planted groups: which are found, and how soon, beside StepMix and pgmpy's Chow-Liu tree.

    pip install stepmix pgmpy
    python benchmarks/recovery.py

Each method names the columns that it finds dependent. A group is recovered if all of its columns
are named; a bystander is an independent column that is named.
"""

import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from pgmpy.estimators import TreeSearch
from scipy.stats import chi2_contingency
from stepmix import StepMix

import alignflow

EVENTS, COLUMNS, SEEDS = 5000, 30, 3


def blurred(rng, cause, share):
    return np.where(rng.random(EVENTS) < share, rng.permutation(cause), cause)


def nothing(rng):
    return []


def noisy_copies(rng):
    return [
        [blurred(rng, cause, 0.3) for _ in range(4)] for cause in rng.integers(3, size=(2, EVENTS))
    ]


def parity(rng):
    first, second = rng.integers(2, size=(2, EVENTS))
    return [[first, second, blurred(rng, first ^ second, 0.1)]]


def one_segment(rng):
    """Three columns agree in a tenth of the rows, which three others mark."""
    segment, cause = (rng.random(EVENTS) < 0.1).astype(int), rng.integers(3, size=EVENTS)
    inside = [np.where(segment, blurred(rng, cause, 0.1), rng.permutation(cause)) for _ in range(3)]
    return [[blurred(rng, segment, 0.05) for _ in range(3)], inside]


def planted(plant, seed):
    rng = np.random.default_rng(seed)
    names = iter(rng.permutation([f"c{index}" for index in range(COLUMNS)]).tolist())
    groups = [{next(names): column for column in group} for group in plant(rng)]
    columns = {name: rng.integers(rng.integers(2, 5), size=EVENTS) for name in names}
    frame = pd.DataFrame(columns | {name: each for group in groups for name, each in group.items()})
    return frame.sort_index(axis=1), [set(group) for group in groups]


def by_alignflow(frame):
    model = alignflow.induce(frame, workers=1).model
    return {name for node in model.decomposition for name in node.fud.underlying}


def by_chow_liu(frame):
    """A tree joins every column, so only the edges that pass a corrected G-test count."""
    tree = TreeSearch(frame, n_jobs=1).estimate("chow-liu", show_progress=False)
    level = 0.01 / (COLUMNS * (COLUMNS - 1) / 2)
    tests = {
        edge: chi2_contingency(pd.crosstab(*map(frame.get, edge)), lambda_=0) for edge in tree.edges
    }
    return {name for edge, test in tests.items() if test.pvalue < level for name in edge}


def by_stepmix(frame):
    """The classes are counted by BIC, and a column counts if BIC prefers it to depend on them."""
    options = {"measurement": "categorical", "n_init": 2, "max_iter": 200, "progress_bar": 0}
    fits = [
        StepMix(n_components=count, random_state=0, **options).fit(frame)
        for count in (1, 2, 3, 4, 6, 9)
    ]
    shares = min(fits, key=lambda fit: fit.bic(frame)).predict_proba(frame) + 1e-12
    tests = {
        name: chi2_contingency(pd.get_dummies(frame[name]).T @ shares, lambda_=0) for name in frame
    }
    return {name for name, test in tests.items() if test.statistic > test.dof * np.log(EVENTS)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    by_alignflow(planted(parity, 99)[0])  # Loads the kernels.
    for plant in (nothing, noisy_copies, parity, one_segment):
        totals = defaultdict(lambda: np.zeros(4))
        for seed in range(SEEDS):
            frame, groups = planted(plant, seed)
            for method in (by_alignflow, by_chow_liu, by_stepmix):
                start = time.process_time()
                named = method(frame)
                found, bystanders = (
                    sum(group <= named for group in groups),
                    named.difference(*groups),
                )
                totals[method] += found, len(groups), len(bystanders), time.process_time() - start
        for method, (found, groups, bystanders, seconds) in totals.items():
            print(
                f"{plant.__name__}, {method.__name__[3:]}: {found:.0f} of {groups:.0f} groups, "
                f"{bystanders:.0f} bystanders, {seconds / SEEDS:.2f} s of CPU a table",
                flush=True,
            )
