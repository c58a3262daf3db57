"""What the first split of a table means, in a few lines. The report covers the whole tree."""

from collections.abc import Iterator

import numpy as np

from alignflow.model import Model
from alignflow.model.routing import visit
from alignflow.report.labels import Bands
from alignflow.report.traits import Traits
from alignflow.report.words import counted, percent
from alignflow.storage.history import History

_MOST_SEGMENTS = 6


def first_segments(model: Model, history: History) -> Iterator[str]:
    """The root's largest segments, named as `predict` names them, with what sets each apart."""
    tree, traits = model.decomposition, Traits(history, model.label)
    root, everything = tree[0], np.arange(history.events, dtype=np.uint32)
    found = visit(root.fud, history.read_all(), history.encoding.rows, everything)
    children = {tree.state_number(child): tree[child].id for child in tree.children[0]}
    states, sizes = np.unique(found.states, return_counts=True)
    whole = traits.tally(found.events)
    shown = min(max(int(np.sum(sizes >= history.events / 100)), 2), _MOST_SEGMENTS)
    largest = f" The largest {shown}:" * (len(states) > shown)
    yield f"Fud {root.id} splits the rows into {counted(len(states), 'segment')}.{largest}"
    for state in states[np.argsort(-sizes, kind="stable")[:shown]].tolist():
        inside = traits.tally(found.events[found.states == state])
        facts = [counted(int(inside[-1]), "row"), *_commonest(model, state)]
        facts += [f"split again by fud {children[state]}"] if state in children else []
        yield f"f{root.id}s{state}: {'; '.join(facts)}"
        for column, test, here, elsewhere in traits.contrast(inside, whole - inside):
            yield f"  {column} {test}: {percent(here)} here, {percent(elsewhere)} elsewhere"


def _commonest(model: Model, state: int) -> Iterator[str]:
    counts = model.decomposition[0].label_counts
    if model.label and any(counts.get(state, ())):
        bands = Bands.of(model.encoding[model.label], np.sum([*counts.values()], axis=0))
        mix = bands.mix([counts[state]])
        yield f"{model.label} is {bands.names[mix.argmax()]} in {percent(mix.max() / mix.sum())}"
