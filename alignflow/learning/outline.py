"""A model of one tree, as indented conditions with what each predicts."""

from collections.abc import Iterator

from alignflow.errors import InputError
from alignflow.model import Fud, Model
from alignflow.model.descriptions import describe
from alignflow.model.routing import UNDECIDED

_MOST_RULES = 2


def outline(model: Model) -> list[str]:
    """One line for each slice of a model that was trained with the method "tree"."""
    readout, tree = model.readout, model.decomposition
    if not readout or readout.columns or any(each.offsets for each in readout.slicings):
        raise InputError("Only a model trained with --method tree has an outline.")
    if not tree:
        return []
    responses = readout.respond(readout.base + readout.weights)
    slices = dict(zip(readout.slicings[0].slices, responses, strict=True))
    classes = model.encoding[str(model.label)].values

    def lines(position: int) -> Iterator[str]:
        node = tree[position]
        children = {tree.state_number(child): child for child in tree.children[position]}
        for state, condition in enumerate(_conditions(model, node.fud)):
            if not (events := sum(node.label_counts.get(state, ()))):
                continue
            head = f"{'  ' * tree.depths[position]}{condition} [{events:,}]"
            own = slices.get((position, state), slices[position, UNDECIDED])
            if state in children:
                yield head
                yield from lines(children[state])
            elif readout.classifies:
                yield f"{head}: {classes[own.argmax()]} ({own.max():.0%})"
            else:
                yield f"{head}: {own:,.6g}"

    return list(lines(0))


def _conditions(model: Model, fud: Fud) -> Iterator[str]:
    """What each value of a split means. One too long to read is left as an induced variable's."""
    (split,) = fud.derived
    described = describe(split, fud, model.encoding)
    for code, value in enumerate(fud[split].values):
        rules = [rule for rule in described.rules if (rule.variable, rule.value) == (split, value)]
        if len(rules) <= _MOST_RULES and not any(
            name in fud for r in rules for name in r.conditions
        ):
            yield " or ".join(str(rule).partition(" if ")[2] for rule in rules)
        else:
            yield f"group {code + 1} of ({', '.join(described.columns)})"
