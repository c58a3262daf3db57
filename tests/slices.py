"""Slices for tests of the search: the product's and the oracle's, on the same events."""

import numpy as np

from alignflow.kernels.columns import Transforms, pad, starts_of
from alignflow.kernels.kinds import Tallies
from alignflow.search.layers import partition_and_roll
from alignflow.search.limits import Limits
from alignflow.search.slices import ResidentSlice
from alignflow.search.variables import Variables

import oracle

SMALL = Limits.classic("48,3,48,4,12,3,16,2,1,1,0")


def resident(codes, valencies, copies=1, key=0, shuffle=None):
    names = [f"c{index}" for index in range(len(codes))]
    return ResidentSlice(np.ascontiguousarray(codes), names, valencies, key, copies, shuffle)


def dependent_codes(rng, valencies, events):
    """Skewed columns that follow a hidden class, each with at least two values that occur."""
    hidden = rng.integers(0, 4, events)
    codes = np.empty((len(valencies), events), np.uint8 if max(valencies) <= 256 else np.uint16)
    for row, valency in zip(codes, valencies, strict=True):
        limits = rng.dirichlet(np.full(valency, 0.6), 4).cumsum(axis=1)[hidden, :-1]
        row[:] = (rng.random((events, 1)) > limits).sum(axis=1)
        row[rng.choice(events, 2, replace=False)] = 0, valency - 1
    return codes


class Pair:
    def __init__(self, sample, shuffle, valencies):
        self.oracle = oracle.Slice(sample, shuffle, valencies)
        copies = shuffle.shape[1] // sample.shape[1]
        self.slice = resident(sample, valencies, copies, shuffle=np.ascontiguousarray(shuffle))
        self.substrate = np.flatnonzero([len(set(row.tolist())) > 1 for row in sample])
        self.variables = Variables(self.slice, self.substrate)
        self.indexes = self.substrate.tolist()
        """The oracle's index of each of the product's variables."""

    @classmethod
    def random(cls, seed, valencies, events, copies):
        rng = np.random.default_rng(seed)
        sample = dependent_codes(rng, valencies, events)
        shuffle = np.hstack([rng.permuted(sample, axis=1) for _ in range(copies)])
        return cls(sample, shuffle, valencies)

    def ours(self, variables):
        return [self.indexes.index(variable) for variable in variables]

    def theirs(self, variables):
        return [self.indexes[variable] for variable in variables if variable >= 0]

    def add_layer(self, layer):
        """Give both the same (underlying, lookup) pairs, in the oracle's indexes."""
        triples = [(self.ours(inputs), lookup, max(lookup) + 1) for inputs, lookup in layer]
        transforms, values = Transforms.of(triples), []
        tables = self.variables.tables(transforms.underlying)
        for (inputs, lookup), start in zip(layer, tables.starts, strict=False):
            tallies = np.zeros((max(lookup) + 1, 3), np.int64)
            np.add.at(tallies, lookup, tables.cells[:, start : start + len(lookup)].T)
            values.append(tallies)
            self.indexes.append(len(self.oracle.valencies))
            self.oracle.derive(inputs, lookup, len(tallies))
        starts = starts_of(transforms.valencies)[:-1]
        tallies = Tallies(np.concatenate(values).T.copy(), starts, transforms.valencies)
        self.variables.add_layer(transforms, tallies)

    def rolls(self, tuples, limits):
        """Each partition's tuple, blocks and lookups, as the product finds them."""
        tables = self.variables.tables(pad([self.ours(each) for each in tuples]))
        family = np.zeros(len(tuples), np.int64)
        size, copies = self.slice.size, self.slice.copies
        cuts, rolled = partition_and_roll(size, copies, tables, family, limits, range(1))
        for index, (owner, masks) in enumerate(zip(cuts.owners, cuts.masks, strict=True)):
            members = tuples[owner]
            blocks = [
                [v for at, v in enumerate(members) if mask >> at & 1] for mask in masks if mask
            ]
            lookups = [
                rolled.lookups[start : start + volume] if valency else np.arange(volume)
                for start, volume, valency in zip(
                    rolled.starts[index], cuts.volumes[index], rolled.valencies[index], strict=True
                )
                if volume
            ]
            yield owner, blocks, lookups
