"""The conditional-entropy decomposer: each split is the tuple that best tells the label."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Codes, starts_of
from alignflow.kernels.label_bits import Masks, label_costs
from alignflow.model import Decomposition, Fud
from alignflow.reading import MAX_VALUES
from alignflow.search.conditional import Scores, Tuple, conditional_tuples, entropy_terms
from alignflow.search.decomposer import Decomposer, Finding, Path, open_children

Positions = NDArray[np.int64]
WORD = 64
_LEAST_GAIN = 1e-6


class Candidates:
    """Labelled events, held as one bit for each value but the first of each candidate.

    `blocks` gives the codes in order, in whole words of events but for the last block.
    Counting is quickest when events with the same label lie together.
    """

    def __init__(
        self,
        blocks: Iterable[Codes],
        valencies: NDArray[np.int64],
        labels: NDArray[np.int64],
        label_valency: int,
    ) -> None:
        self.valencies, self.labels, self.label_valency = valencies, labels, label_valency
        self._starts = starts_of(valencies - 1)
        self._terms, self._unit = entropy_terms(len(labels))
        owners = np.repeat(np.arange(len(valencies)), valencies - 1)
        values = np.arange(len(owners)) - self._starts[owners] + 1
        self._lanes = np.empty((-(-len(labels) // WORD), len(owners)), np.uint64)
        word = 0
        for codes in blocks:
            is_set = codes[owners] == values.astype(codes.dtype)[:, None]
            packed = np.packbits(is_set, axis=1, bitorder="little")
            words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8))).view("<u8").T
            self._lanes[word : word + len(words)] = words
            word += len(words)

    def states(self, variables: Tuple, events: Positions) -> Positions:
        """Each event's row-major state of a tuple."""
        states = np.zeros(len(events), np.int64)
        words, shifts = events // WORD, (events % WORD).astype(np.uint64)
        for variable in variables:
            lanes = self._lanes[words, self._starts[variable] : self._starts[variable + 1]]
            is_set = (lanes >> shifts[:, None] & 1).view(np.int64)
            states = states * self.valencies[variable] + is_set @ np.arange(1, lanes.shape[1] + 1)
        return states

    def extend(self, parent: Tuple, events: Positions) -> Scores:
        """The label entropy of the tuple with each candidate added, if that is not too large."""
        keys = self.states(parent, events) * self.label_valency + self.labels[events]
        order = np.argsort(keys, kind="stable")
        keys, (words, places) = keys[order], np.divmod(events[order], WORD)
        entries = _changes(keys * len(self._lanes) + words)[:-1]
        runs = _changes(keys[entries])
        masks = Masks(
            words[entries],
            np.bitwise_or.reduceat(np.uint64(1) << places.astype(np.uint64), entries),
            runs,
            _changes(keys[entries[runs[:-1]]] // self.label_valency),
        )
        costs = np.zeros(len(self.valencies), np.int64)
        label_costs(self._lanes, self._starts, masks, self._terms, costs)
        fits = self.valencies * self.valencies[list(parent)].prod() <= MAX_VALUES
        return np.where(fits, costs / (self._unit * len(events)), math.inf)


def _changes(keys: Positions) -> Positions:
    """Where each run of equal keys starts, and where the last one ends."""
    return np.concatenate(([0], np.flatnonzero(np.diff(keys)) + 1, [len(keys)]))


def grow_entropy_tree(
    candidates: Candidates,
    fud_of: Callable[[Tuple], Fud],
    first_id: int,
    *,
    max_size: int,
    beam_width: int,
    max_fuds: int,
) -> Decomposition:
    """Split the slice with the most label entropy, until there are `max_fuds` splits (0 for all).

    `fud_of` makes the fud whose derived states are a tuple's. A slice that no tuple helps is set
    aside, and does not count.
    """
    decomposer = Decomposer(len(candidates.labels), 0, first_id)
    waiting: dict[Path, Positions] = {(): np.arange(len(candidates.labels))}
    tables: list[NDArray[np.int64]] = []
    while not decomposer.finished and len(tables) < (max_fuds or math.inf):
        wanted = next(decomposer.wanted())
        events, finding = waiting.pop(wanted.path), None
        if best := _best_tuple(candidates, events, max_size, beam_width):
            variables, gain = best
            fud, states = fud_of(variables), candidates.states(variables, events)
            cells = states * candidates.label_valency + candidates.labels[events]
            counts = np.bincount(cells, minlength=fud.volume * candidates.label_valency)
            tables.append(counts.reshape(fud.volume, -1))
            finding = Finding(fud, open_children(tables[-1], "label-entropy", 0), {"gain": gain})
            for child in finding.children:
                waiting[*wanted.path, child.state] = events[states == child.state]
        decomposer.record(wanted, finding)
    return Decomposition(
        replace(
            node, label_counts={n: tuple(row) for n, row in enumerate(table.tolist()) if any(row)}
        )
        for node, table in zip(decomposer.tree, tables, strict=True)
    )


def _best_tuple(
    candidates: Candidates, events: Positions, max_size: int, beam_width: int
) -> tuple[Tuple, float] | None:
    """The tuple, and how much size times label entropy it removes."""
    found = conditional_tuples(
        lambda parents: [candidates.extend(parent, events) for parent in parents],
        max_size,
        beam_width,
    )
    shares = np.unique_counts(candidates.labels[events]).counts / len(events)
    gain = float(-(shares * np.log(shares)).sum()) - found[0][1]
    return (found[0][0], gain * len(events)) if gain > _LEAST_GAIN else None
