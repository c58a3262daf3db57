"""Random models, and a slow, obvious way to apply them."""

import numpy as np

from alignflow.encoding import Encoding
from alignflow.model import Decomposition, Fud, Model, Node, Transform, induced_name
from alignflow.model.routing import UNDECIDED, visit


def random_model(seed, fuds=5, valencies=(2, 3, 4, 2, 5, 3)):
    rng = np.random.default_rng(seed)
    encoding = Encoding.from_spellings(
        {f"x{at}": [f"v{code:03}" for code in range(each)] for at, each in enumerate(valencies)}
    )
    nodes, open_slices = [], [(None, ())]
    for number in range(1, fuds + 1):
        sizes, transforms = dict(zip(encoding.names, valencies, strict=True)), []
        for index in range(1, 5):
            # The last two read no more than the first, so at least two are outputs.
            pool = list(sizes)[: len(valencies) + (index > 2)]
            inputs = [str(name) for name in rng.choice(pool, 2, replace=False)]
            name = induced_name(number, 1 + (index > 2), index)
            sizes[name] = int(rng.integers(2, 4))
            table = rng.integers(sizes[name], size=[sizes[each] for each in inputs])
            transforms.append(Transform.numbered(name, inputs, table, sizes[name]))
        fud = Fud(transforms)
        nodes.append(Node(fud, *open_slices.pop(rng.integers(len(open_slices)))))
        # Children take states that occur, so that events reach them.
        rows = random_codes(encoding, 20, seed).T
        states = {derived_state(fud, dict(zip(encoding.names, row, strict=True))) for row in rows}
        open_slices += [(number - 1, state) for state in sorted(states)[:3]]
    return Model(encoding, Decomposition(nodes), {"shuffles": 2})


def random_codes(encoding, events, seed):
    rng = np.random.default_rng(seed)
    shared = rng.integers(1000, size=events)  # Makes the columns depend on each other.
    noisy = rng.random((len(encoding.columns), events)) < 0.5
    codes = np.where(noisy, rng.integers(1000, size=noisy.shape), shared)
    return (codes % np.array(encoding.valencies)[:, None]).astype(encoding.dtype)


def spelled(encoding, codes):
    """Codes as a frame of text."""
    import pandas as pd

    columns = zip(encoding.columns, codes, strict=True)
    return pd.DataFrame({each.name: np.array(each.values)[row] for each, row in columns})


def evaluate(fud, row, name):
    if name in row:
        return int(row[name])
    return int(fud[name].table[tuple(evaluate(fud, row, each) for each in fud[name].underlying)])


def derived_state(fud, row):
    return tuple(evaluate(fud, row, name) for name in fud.derived)


def walk(model, row):
    """The positions that a row reaches, each with its derived state, or None at an unseen value."""
    steps, position = [], 0
    while position is not None:
        fud = model.decomposition[position].fud
        if any(row[name] == model.encoding[name].valency for name in fud.underlying):
            return [*steps, (position, None)]
        steps.append((position, derived_state(fud, row)))
        nodes = enumerate(model.decomposition)
        position = next((at for at, node in nodes if (node.parent, node.state) == steps[-1]), None)
    return steps


def rows_of(encoding, codes):
    return [dict(zip(encoding.names, row, strict=True)) for row in codes.T.tolist()]


def derived_states(fud, codes, rows):
    """Each event's derived state, row-major in the fud's shape, or `UNDECIDED`."""
    found = visit(fud, codes, rows, np.arange(codes.shape[1], dtype=np.uint32))
    states = np.full(codes.shape[1], UNDECIDED, np.int64)
    states[found.events] = found.states
    return states
