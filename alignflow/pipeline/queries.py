"""Answer queries from a histogram, with fewer variables where a state has not been seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from alignflow.measures.histogram import Histogram
from alignflow.measures.states import rank_states
from alignflow.pipeline.counting import View

if TYPE_CHECKING:
    import pandas as pd


def answer(joint: Histogram, queries: View) -> pd.DataFrame:
    """`joint` holds the variables of `queries`, in order, and then the label."""
    import pandas as pd

    *names, label = joint.variables
    asked = queries.codes()
    valencies = [len(queries.system[name]) for name in names]
    predictions, used, events, modes = np.zeros((4, asked.shape[1]), np.int64)
    waiting = np.arange(asked.shape[1])
    for size in range(len(names), -1, -1):
        known = joint.reduce([*names[:size], label])
        codes = np.hstack([known.states[:-1], asked[:size, waiting]])
        numbers, examples = rank_states(codes, valencies[:size], codes.shape[1])
        slices, wanted = np.split(numbers, [len(known)])
        # Within a slice the commonest label comes first, and of those that tie, the earliest.
        order = np.lexsort((-known.counts, slices))
        sizes = np.bincount(slices, known.counts, len(examples))[wanted]
        found, waiting = waiting[sizes > 0], waiting[sizes == 0]
        best = order[np.searchsorted(slices, wanted[sizes > 0])]
        predictions[found], modes[found] = known.states[-1, best], known.counts[best]
        used[found], events[found] = size, sizes[sizes > 0]
    spelled = np.array(joint.system[label], object)[predictions]
    return pd.DataFrame(
        {"prediction": spelled, "used": used, "events": events, "share": modes / events}
    )
