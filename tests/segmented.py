"""A small table whose structure changes from one segment to the next, so that trees grow deep."""

import numpy as np
import pyarrow as pa

CLASSIC = "16,2,16,2,4,2,8,1,4,2,5"


def segmented_table(events=1200, seed=0):
    random = np.random.default_rng(seed)

    def copy(source, values, noise):
        return np.where(random.random(events) < noise, random.integers(values, size=events), source)

    kind, first, second = random.integers(3, size=(3, events))
    columns = {
        "kind": kind,
        "echo": copy(kind, 3, 0.1),
        "first": first,
        "second": second,
        "follower": copy(np.where(kind == 0, first, second), 3, 0.2),
        "shadow": copy(first, 4, 0.5),
        "noise": random.integers(2, size=events),
        "outcome": copy(first == second, 2, 0.2),
    }
    return pa.table({name: np.char.add("v", codes.astype(str)) for name, codes in columns.items()})
