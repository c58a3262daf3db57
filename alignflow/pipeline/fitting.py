"""From a source to its encoding: as many passes as exactness needs, and for most data one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

from alignflow.cluster import Cluster
from alignflow.cluster.pool import add
from alignflow.encoding import Column, Decision, Encoding
from alignflow.encoding.columns import Pixels, unknown_column
from alignflow.encoding.fit import fit_columns, fit_pixels
from alignflow.encoding.images import IMAGES
from alignflow.encoding.inference import Rule, in_doubt, is_settled, refuse_doubt, settle
from alignflow.encoding.notations import TEXT
from alignflow.encoding.survey import Plan, Question, Survey, Tally, recount
from alignflow.errors import InputError
from alignflow.pipeline.staging import Staged, naming, stage
from alignflow.reading import MAX_BUCKETS, USUAL_BUCKETS, Reading
from alignflow.storage.readers import Source

# Bins for all columns together. They bound the memory of a pass, and never change its result.
SURVEY_BINS, RECOUNT_BINS = 1 << 18, 1 << 20


@dataclass(frozen=True)
class Fitting:
    """The columns of `given` stay as they are. The others are fitted, or else left out."""

    source: Source
    reading: Reading
    given: Encoding
    fit_rest: bool

    def __post_init__(self) -> None:
        reading, known = self.reading, (*self._tabular, *self._pixels)
        named = [*reading.ignore, *reading.keep, *reading.declared, *filter(None, [reading.label])]
        present = set(known)
        for name in [*self.given.names, *(named if self.fit_rest else [])]:
            if name not in present:
                raise InputError(f"{self.source.name}: {unknown_column(name, known)}")
        if (reading.pixel_values or reading.cells) and not self._pixels:
            option = "--cells" if reading.cells else "--pixel-values and --region-model"
            raise InputError(f"{self.source.name} holds no images. Leave out {option}.")

    def run(
        self, folder: str | None, cluster: Cluster, advance: Callable[[int, int], None]
    ) -> tuple[Encoding, list[Staged]]:
        """Return the encoding, and the batches to apply it to. See `stage` for the rest."""
        plan, first = self._first_plan(), None
        while True:
            columns = [*plan.rules, *([IMAGES] if self._pixels else [])] or self.source.columns[:1]
            batches, survey = stage(self.source, columns, plan, folder, cluster, advance)
            if survey is None:
                raise InputError(f"{self.source.name} has no rows of data.")
            first = first or survey
            with naming(self.source.name):
                plan, settled = self._revised(plan, survey)
                if settled:
                    fitted = self._fit(plan, survey.with_evidence_of(first), batches, cluster)
                    return self._assembled(fitted, survey.brightest), batches

    @cached_property
    def _tabular(self) -> list[str]:
        return [name for name in self.source.columns if name != IMAGES]

    @cached_property
    def _pixels(self) -> tuple[str, ...]:
        if not (shape := self.source.image_shape):
            return ()
        with naming(self.source.name):
            return (self.given.pixels or self._laid_out(Pixels())).names(shape)

    def _laid_out(self, pixels: Pixels) -> Pixels:
        shape, reading = self.source.image_shape or (), self.reading
        return replace(pixels, shape=shape, cells=reading.cells, margin=reading.margin)

    def _is_fitted(self, name: str) -> bool:
        return self.fit_rest and name not in self.given and name not in self.reading.ignore

    @property
    def _buckets(self) -> int:
        return self.reading.buckets or USUAL_BUCKETS

    def _bins(self, budget: int, columns: int) -> int:
        if len(self.source.pieces) == 1 and self.source.nbytes < 8 * RECOUNT_BINS:
            return RECOUNT_BINS
        return max(budget // max(columns, 1), 64 * self._buckets, MAX_BUCKETS + 1)

    def _first_plan(self) -> Plan:
        reading, declared = self.reading, self.reading.declared
        default = "spelling" if reading.as_is else None
        kinds = {
            name: declared.get(name, default) for name in self._tabular if self._is_fitted(name)
        }
        unpooled = {
            name
            for name, kind in kinds.items()
            if kind in ("spelling", "category") or name == reading.label_column
        }
        rules = {name: Rule.of(kind, reading) for name, kind in kinds.items()}
        rules |= {
            name: Rule.of(self.given[name].kind, reading)
            for name in self._tabular
            if name in self.given
        }
        return Plan(
            rules, frozenset(kinds), frozenset(unpooled), self._bins(SURVEY_BINS, len(kinds))
        )

    def _revised(self, plan: Plan, survey: Survey) -> tuple[Plan, bool]:
        """Narrow the rules by what was found, and say whether the survey still stands."""
        evidence = {name: profile.evidence for name, profile in survey.profiles.items()}
        rules = settle(plan.rules, evidence)
        if not all(is_settled(rule, evidence[name]) for name, rule in rules.items()):
            return replace(plan, rules=rules), False
        if graded := [name for name in plan.fitted if self._is_graded(survey, name, rules[name])]:
            return replace(plan, rules=rules | dict.fromkeys(graded, Rule((TEXT,)))), False
        needed = [name for name in rules if name in plan.fitted or name in self.given]
        doubted = [name for name in needed if in_doubt(rules[name], evidence[name])]
        if doubted and (unread := [name for name in self._tabular if name not in rules]):
            # Columns that are not wanted may still show the notation, as they did when fitting.
            return replace(
                plan, rules=rules | dict.fromkeys(unread, Rule.of(None, self.reading))
            ), False
        for name in doubted:
            refuse_doubt(name, rules[name], evidence[name], self.source.semicolons)
        return replace(plan, rules=rules), True

    def _is_graded(self, survey: Survey, name: str, rule: Rule) -> bool:
        """Among few numbers, a stray such as "5+" is one more category rather than a mistake."""
        numbers, strays = survey.profiles[name].numbers, survey.profiles[name].evidence.strays
        if rule.declared or not strays or not numbers:
            return False
        return not numbers.shift and len(numbers.lows) <= min(self._buckets, USUAL_BUCKETS)

    def _fit(self, plan: Plan, survey: Survey, batches: list[Staged], cluster: Cluster) -> Encoding:
        def count_again(questions: Mapping[str, Question]) -> dict[str, Tally]:
            bins = self._bins(RECOUNT_BINS, len(questions))
            # Adding small tallies among themselves first spares most additions to a large one.
            size = max(math.isqrt(len(batches) // cluster.workers), 1)
            groups = [batches[start : start + size] for start in range(0, len(batches), size)]
            return cluster.sum(partial(_recount, questions, bins), groups)

        rules = {name: rule for name, rule in plan.rules.items() if name in plan.fitted}
        return fit_columns(survey, rules, self.reading, count_again)

    def _assembled(self, fitted: Encoding, brightest: int) -> Encoding:
        """Put the fitted columns, the given ones and the pixels in the order of the data."""
        columns = {column.name: column for column in (*fitted.columns, *self.given.columns)}
        decisions = [Decision("file", "read", note) for note in self.source.notes]
        decisions += [Decision(name, "ignored", "--ignore") for name in self.reading.ignore]
        pixels = self.given.pixels
        if self._pixels and not pixels:
            known = [self.given[name].valency for name in self._pixels if name in self.given]
            pixels, scaled = fit_pixels(
                255 if known else brightest, self.reading.pixel_values or max([2, *known])
            )
            pixels = self._laid_out(pixels)
            decisions += scaled
        if not self.fit_rest:
            return replace(self.given, pixels=pixels)
        if pixels:
            values = tuple(map(str, range(pixels.values)))
            columns |= {
                name: Column(name, values) for name in self._pixels if self._is_fitted(name)
            }
        ordered = tuple(
            columns[name] for name in (*self._tabular, *self._pixels) if name in columns
        )
        return Encoding(ordered, pixels, (*decisions, *fitted.decisions))


def _recount(questions: Mapping[str, Question], bins: int, group: list[Staged]) -> dict[str, Tally]:
    return reduce(add, (recount(questions, bins, batch.load()) for batch in group))
