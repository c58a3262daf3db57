"""The classic search, written as slowly and plainly as it is defined. It shares nothing with
the product. Codes have one row for each variable."""

import itertools
import math
from functools import reduce

import numpy as np
from scipy.special import gammaln


def table(codes, valencies, variables):
    counts = np.zeros([valencies[variable] for variable in variables])
    np.add.at(counts, tuple(codes[variable] for variable in variables), 1)
    return counts


def observed(counts):
    return gammaln(1 + counts).sum()


def independent(counts):
    size, axes = counts.sum(), set(range(counts.ndim))
    fractions = [counts.sum(axis=tuple(axes - {axis})) / size for axis in sorted(axes)]
    return size * reduce(np.multiply.outer, fractions)


def alignment(counts):
    return observed(counts) - observed(independent(counts))


def content(sample, shuffle):
    return alignment(sample) - alignment(shuffle)


def density(sample, shuffle):
    return content(sample, shuffle) / sample.size ** (1 / sample.ndim)


class Slice:
    def __init__(self, sample, shuffle, valencies):
        self.sample, self.shuffle, self.valencies = list(sample), list(shuffle), list(valencies)
        self.copies = shuffle.shape[1] / sample.shape[1]
        self.ancestors = [set() for _ in self.valencies]

    def tables(self, variables):
        sample = table(self.sample, self.valencies, variables)
        return sample, table(self.shuffle, self.valencies, variables) / self.copies

    def volume(self, variables):
        return math.prod(int(self.valencies[variable]) for variable in variables)

    def derive(self, underlying, lookup, valency):
        lookup = np.reshape(lookup, [self.valencies[variable] for variable in underlying])
        for codes in (self.sample, self.shuffle):
            codes.append(lookup[tuple(codes[variable] for variable in underlying)])
        self.valencies.append(valency)
        self.ancestors.append(set(underlying).union(*(self.ancestors[each] for each in underlying)))

    def are_related(self, one, other):
        return one in self.ancestors[other] or other in self.ancestors[one]

    def beam(self, starts, pool, limit, width, derived=False, ties=sorted):
        """Every (score, tuple) kept, best first. `ties` orders a step's equal candidates."""
        score, kept, current = density if derived else content, [], [(start,) for start in starts]
        while current:
            extensions = {
                tuple(sorted((*parent, added)))
                for parent, added in itertools.product(current, pool)
                if added not in parent
                and self.volume((*parent, added)) <= limit
                and not (derived and any(self.are_related(added, member) for member in parent))
            }
            scored = [(score(*self.tables(each)), each) for each in ties(extensions)]
            best = sorted(scored, key=lambda pair: -round(pair[0], 9))[:width]
            kept, current = kept + best, [each for _, each in best]
        return sorted(kept, key=lambda pair: -round(pair[0], 9))

    def blocked(self, blocks):
        """The tables with one axis for each block."""
        shape = [self.volume(block) for block in blocks]
        return [each.reshape(shape) for each in self.tables(list(itertools.chain(*blocks)))]


def partitions(items, count):
    """Every way to cut a list into `count` blocks."""
    if count == 1 or count == len(items):
        yield [items] if count == 1 else [[item] for item in items]
    elif count < len(items):
        first, *rest = items
        yield from ([[first], *blocks] for blocks in partitions(rest, count - 1))
        for blocks in partitions(rest, count):
            for index in range(count):
                yield [*blocks[:index], [first, *blocks[index]], *blocks[index + 1 :]]


def grouped(counts, lookups):
    """The table after each axis's values are merged as its lookup says."""
    merged = np.zeros([max(lookup) + 1 for lookup in lookups])
    np.add.at(merged, np.ix_(*lookups), counts)
    return merged


def merged(counts, axis, kept, gone):
    counts = np.moveaxis(counts, axis, 0).copy()
    counts[kept] += counts[gone]
    return np.moveaxis(np.delete(counts, gone, 0), 0, axis)


def roll(sample, shuffle, tie=1e-5):
    """The best densities of all greedy rolls: more than one only where merges tie."""
    seen = {}

    def best_below(tables):
        key = tables[0].shape, tables[0].tobytes(), tables[1].tobytes()
        if key not in seen:
            options = [
                [merged(each, axis, *pair) for each in tables]
                for axis, valency in enumerate(tables[0].shape)
                if valency > 2
                for pair in itertools.combinations(range(valency), 2)
            ]
            scores = [density(*option) for option in options]
            seen[key] = {
                max(score, later)
                for option, score in zip(options, scores, strict=True)
                if score >= max(scores) - tie
                for later in best_below(option)
            } or {-math.inf}
        return seen[key]

    return best_below([sample, shuffle])
