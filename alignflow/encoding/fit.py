"""Choosing each column's values: bucketing, pooling and setting aside."""

import math
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from alignflow.encoding.columns import Action, Column, Decision, Encoding, Pixels
from alignflow.encoding.inference import Rule
from alignflow.encoding.spelling import MISSING, OTHER, spell, spell_intervals, value_order
from alignflow.encoding.survey import Profile, Question, Survey, Tally
from alignflow.encoding.tallies import Counts, NumberTally, TextTally
from alignflow.errors import InputError
from alignflow.reading import MAX_BUCKETS, USUAL_BUCKETS, Reading

MANY_TEXTS = 32
RARE_EVENTS, RARE_SHARE = 5, 0.001
COMMON_SHARE = 0.1
"""A column is of no use if fewer of its cells than this hold a value that is not rare."""

Steps = Generator[Question, Any, Column]
"""Yields what it needs counted again, and is sent the tally."""


def fit_columns(
    survey: Survey,
    rules: Mapping[str, Rule],
    reading: Reading,
    recount: Callable[[Mapping[str, Question]], Mapping[str, Tally]],
) -> Encoding:
    """Fit the columns that have `rules`. All that need a further pass share each `recount`."""
    fitters = {
        name: _Fitter(survey.profiles[name], rule, survey.events, reading)
        for name, rule in rules.items()
    }
    running = {name: fitter.fit() for name, fitter in fitters.items()}
    answers: Mapping[str, Tally | None] = dict.fromkeys(running)
    fitted: dict[str, Column] = {}
    while answers:
        questions = {}
        for name, answer in answers.items():
            try:
                questions[name] = running[name].send(answer)
            except StopIteration as finished:
                fitted[name] = finished.value
        answers = recount(questions) if questions else {}
    return Encoding(
        tuple(fitted[name] for name, fitter in fitters.items() if not fitter.set_aside),
        decisions=tuple(decision for fitter in fitters.values() for decision in fitter.decisions),
    )


def fit_pixels(brightest: int, values: int) -> tuple[Pixels, tuple[Decision, ...]]:
    """Cut the range of a byte into equal parts, unless every pixel would then be blank."""
    if brightest == 0 or brightest * values >= 256:
        return Pixels(values), ()
    detail = f"no byte is above {brightest}, so that counts as full ink"
    return Pixels(values, max(brightest + 1, values)), (Decision("pixels", "scaled", detail),)


@dataclass
class _Fitter:
    profile: Profile
    rule: Rule
    events: int
    reading: Reading
    decisions: list[Decision] = field(default_factory=list)
    set_aside: bool = False

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def present(self) -> int:
        return self.events - self.profile.missing - self.strays

    @property
    def strays(self) -> int:
        return 0 if self.rule.kind == "text" else self.profile.evidence.strays

    @property
    def is_label(self) -> bool:
        return self.name == self.reading.label_column

    def fit(self) -> Steps:
        numbers, texts = self.profile.numbers, self.profile.texts or TextTally({}, 0)
        if self.rule.kind == "spelling":
            values = {*texts.counts, *([""] if self.profile.missing else [])}
            return Column(self.name, tuple(sorted(values, key=value_order)))
        if self.profile.missing:
            self._decide("missing", f"{self.profile.missing:,} of {self.events:,} cells")
        if self.strays:
            self._pool_strays()
        if self.rule.kind != "text" and numbers:
            column = yield from self._fit_numbers(numbers)
        else:
            column = yield from self._fit_texts(texts)
        if column.valency < 2 and not self.set_aside:
            self._set_aside("it is constant" if self.present else "it is empty")
        return column

    def _column(self, values: list[str], edges: tuple[float, ...] = ()) -> Column:
        """Intervals keep their own order; other values are sorted."""
        values = values + [OTHER] * bool(self.strays) + [MISSING] * bool(self.profile.missing)
        ordered = values if edges else sorted(values, key=value_order)
        return Column(self.name, tuple(ordered), self.rule.kind, edges)

    def _decide(self, action: Action, detail: str) -> None:
        self.decisions.append(Decision(self.name, action, detail))

    def _set_aside(self, reason: str) -> None:
        if not (self.is_label or self.name in self.reading.keep or self.reading.as_is):
            self.set_aside = True
            self.decisions = [Decision(self.name, "set aside", reason)]

    def _pool_strays(self) -> None:
        kind, example = self.rule.kind, self.profile.evidence.stray
        if not self.present:
            raise InputError(
                f"Column {self.name!r} has no cell that reads as a {kind}; one holds {example!r}. "
                "Check --type, --decimal and --date-format."
            )
        cells = f"{self.strays:,} of {self.events:,} cells"
        self._decide("pooled", f"{cells} hold no {kind}, such as {example!r}, and become {OTHER}")

    def _fit_numbers(self, tally: NumberTally) -> Steps:
        buckets = self.reading.buckets or USUAL_BUCKETS
        if not tally.shift and (len(tally.lows) <= buckets or self._is_class_label(tally)):
            if self._is_identifier(tally, np.arange(len(tally.lows))):
                self._set_aside("it looks like an identifier")
            return self._column([spell(number, self.rule.kind) for number in tally.lows.tolist()])
        if not self.reading.buckets:  # A pair's table needs a few events a cell to show anything.
            buckets = min(buckets, max(math.isqrt(self.present // 3), 3))
        ranks = -(-np.arange(1, buckets + 1) * self.present // buckets)
        while True:
            bins = tally.bins_at(ranks)
            coarse = np.unique(bins[tally.lows[bins] < tally.highs[bins]])
            if not len(coarse):
                break
            finer = yield np.column_stack([tally.lows[coarse], tally.highs[coarse]])
            tally = tally.refined(finer, coarse)
        if self._is_identifier(tally, bins):
            self._set_aside("it looks like an identifier")
        # A number at two ranks fills a bucket by itself, so an edge goes just below it too.
        below = bins[1:][bins[1:] == bins[:-1]] - 1
        closing = np.setdiff1d(np.union1d(bins, below), [-1, len(tally.lows) - 1])
        edges = tuple(np.unique(np.nan_to_num(tally.highs[closing])).tolist())
        if not self.set_aside:
            self._decide("bucketed", f"{len(edges) + 1} intervals")
        return self._column(list(spell_intervals(edges, self.rule.kind)), edges)

    def _is_class_label(self, tally: NumberTally) -> bool:
        """Say whether this is a label that numbers its classes from 0 or 1."""
        if not self.is_label or self.rule.declared or not tally.whole:
            return False
        return tally.lows[0] in (0, 1) and tally.highs[-1] <= min(len(tally.lows), MAX_BUCKETS)

    def _is_identifier(self, tally: NumberTally, bins: Counts) -> bool:
        """Measurements as dense as a row counter would repeat, at some of these ranks."""
        if self.rule.declared or self.rule.kind == "date" or not tally.whole:
            return False
        dense = tally.highs[-1] - tally.lows[0] < 2 * self.present
        unrepeated = (tally.counts[bins] == 1).all() and self.present > USUAL_BUCKETS
        return bool(unrepeated and (dense or self.name.lower().endswith("id")))

    def _fit_texts(self, tally: TextTally) -> Steps:
        counts = tally.counts
        if self.is_label or self.reading.declared.get(self.name) == "category":
            return self._column(list(counts))
        if len(counts) <= MANY_TEXTS and not tally.shortfall:
            if len(counts) == self.present >= 2 * RARE_EVENTS:
                self._set_aside(f"it looks like an identifier{self._why_text()}")
            return self._column(list(counts))
        least = max(RARE_EVENTS, RARE_SHARE * self.events)
        if tally.shortfall:
            candidates = [text for text in counts if counts[text] + tally.shortfall >= least]
            counts = (yield candidates).counts if candidates else {}
        common = {text: n for text, n in counts.items() if n >= least and text != OTHER}
        pooled = self.present - sum(common.values())
        if not pooled:
            return self._column(list(common))
        rare = f"{pooled:,} of {self.events:,} cells hold a rare value"
        self._decide("pooled", f"{rare}, and become {OTHER}{self._why_text()}")
        if pooled > (1 - COMMON_SHARE) * self.present:
            self._set_aside(f"it looks like an identifier{self._why_text()}")
        return self._column([*common, OTHER])

    def _why_text(self) -> str:
        evidence = self.profile.evidence
        if evidence.quantities <= evidence.strays:
            return ""
        cause = f"cells such as {evidence.stray!r}" if evidence.strays else "mixed notations"
        return f"; read as text because of {cause}"
