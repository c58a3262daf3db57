"""Time reasons for boosted trees beside PyXAI, on one thread and in one process.

    python benchmarks/reasons.py DATA

DATA/ames holds the Kaggle files. Install `pyxai==2.0.1` with alignflow in a temporary environment.
Every time is CPU time, and includes reading the rows and putting each reason into words.
"""

import contextlib
import io
import os
import sys
import time
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from alignflow.flows.studies import ames
from alignflow.flows.studies.reasons import BINARY, GOAL, Houses


def timed(function, repeats=1):
    """The least time of some calls, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def ours(explainer, rows, tries=0):
    cells = explainer.encode(rows)
    reasons = explainer.shorter(cells, GOAL, tries=tries) if tries else explainer.direct(cells)
    return [(each.literals, [c.text for c in each.conditions]) for each in reasons]


def theirs(explainer, rows, iterations=0):
    found = []
    for row in rows.to_numpy():
        explainer.set_instance(row)
        if iterations:
            prediction = explainer.predict(row)
            explainer.set_interval(prediction * (1 - GOAL.within), prediction * (1 + GOAL.within))
            literals = explainer.tree_specific_reason(n_iterations=iterations)
        else:
            literals = explainer.direct_reason()
        found.append((tuple(literals), explainer.to_features(literals)))
    return found


def pyxai_explainer(model, houses):
    sys.argv = sys.argv[:1]  # PyXAI reads the command line as it is imported.
    with contextlib.redirect_stdout(io.StringIO()):
        from pyxai import Explaining, Learning

        table = houses.coded.join(houses.prices)
        _, converted = Learning.ModelIO.import_models(model, table, instances_type="tabular")
        groups = {
            f"{name}_*": tuple(map(str, sorted(houses.attributes[name].unique())))
            for name in houses.categorical
        }
        types = {"numerical": Learning.DEFAULT, "categorical": groups, "binary": [*BINARY]}
        return Explaining.initialize(converted, features_type=types)


def report(name, call, explainer, rows, against=None, repeats=1):
    seconds, found = timed(partial(call, explainer, rows), repeats)
    each = seconds / len(rows)
    literals, conditions = np.mean([[*map(len, reason)] for reason in found], axis=0)
    ratios = " ".join(f"{other / each:7.0f}x" for other in against or ())
    print(f"{name:32}{len(rows):7}{each * 1e3:10.3f}{literals:10.1f}{conditions:12.1f}  {ratios}")
    return each, found


def main(data):
    houses = Houses.read(ames.DATA.folder(data))
    model = houses.boosted()
    peer, own = pyxai_explainer(model, houses), houses.explainer(model)
    cases, coded = houses.cases, houses.coded.loc[houses.cases.index]
    ours(own, cases, 1)  # Loads the kernels.
    print(f"{'':32}{'rows':>7}{'ms a row':>10}{'literals':>10}{'conditions':>12}  speed-up")
    direct, expected = report("direct: PyXAI", theirs, peer, coded)
    _, found = report("direct: alignflow", ours, own, cases, [direct], 3)
    assert [each[0] for each in found] == [each[0] for each in expected]
    report("direct: alignflow", ours, own, houses.attributes, [direct], 3)
    peers = [
        report(f"within 10%: PyXAI, {n} tries", partial(theirs, iterations=n), peer, coded)[0]
        for n in (50, 1)
    ]
    for rows, tries in ((cases, 1), (houses.attributes, 1), (cases, 10)):
        report(
            f"within 10%: alignflow, {tries} tries", partial(ours, tries=tries), own, rows, peers
        )
    print(f"Importing the model takes {timed(lambda: houses.explainer(model))[0] * 1e3:.0f} ms.")


if __name__ == "__main__":
    main(sys.argv[1])
