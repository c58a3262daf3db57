"""The passes over batches from which an encoding is fitted. Their results add up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from alignflow.encoding.cells import Cells, Numbers, to_numpy
from alignflow.encoding.columns import too_many_values
from alignflow.encoding.images import IMAGES, images_of
from alignflow.encoding.inference import Evidence, Rule, interpret
from alignflow.encoding.tallies import NumberTally, TextTally
from alignflow.reading import MAX_VALUES

Tally = NumberTally | TextTally
Question = Numbers | list[str]
"""What to count again: the numbers in some (low, high) ranges, or some texts."""

TEXT_LIMIT = 2048


@dataclass(frozen=True)
class Plan:
    """How to survey each batch."""

    rules: Mapping[str, Rule]
    fitted: frozenset[str]
    """The columns whose values must be counted."""
    unpooled: frozenset[str]
    """Those of them that keep every text."""
    bins: int
    """The limit of a tally of numbers."""


@dataclass(frozen=True)
class Profile:
    """What is known of one column."""

    name: str
    evidence: Evidence
    missing: int = 0
    numbers: NumberTally | None = None
    texts: TextTally | None = None

    def __post_init__(self) -> None:
        if self.texts and self.texts.limit == MAX_VALUES and self.texts.shortfall:
            raise too_many_values(self.name)

    def __add__(self, other: Self) -> "Profile":
        return Profile(
            self.name,
            self.evidence + other.evidence,
            self.missing + other.missing,
            self.numbers + other.numbers
            if self.numbers and other.numbers
            else self.numbers or other.numbers,
            self.texts + other.texts if self.texts and other.texts else self.texts or other.texts,
        )


@dataclass(frozen=True)
class Survey:
    events: int
    profiles: Mapping[str, Profile]
    brightest: int = 0
    """The greatest byte of any image."""

    def __add__(self, other: Self) -> "Survey":
        profiles = {name: own + other.profiles[name] for name, own in self.profiles.items()}
        return Survey(self.events + other.events, profiles, max(self.brightest, other.brightest))

    def with_evidence_of(self, first: Self) -> "Survey":
        """Only the first survey, which tried every notation, can tell why a column is text."""
        profiles = {
            name: replace(self.profiles[name], evidence=profile.evidence)
            for name, profile in first.profiles.items()
        }
        return replace(self, profiles=profiles)


def survey(plan: Plan, batch: pa.Table) -> tuple[pa.Table, Survey]:
    """Read a batch's cells. Return them in a compact form that is quick to read again."""
    fields, arrays, profiles, brightest = [], [], {}, 0
    for name, rule in plan.rules.items():
        cells, evidence = interpret(Cells.of(name, batch[name]), rule)
        profiles[name] = Profile(name, evidence)
        if name in plan.fitted:
            cells = cells if rule.notations else cells.spelled()
            profiles[name] = _counted(profiles[name], cells, plan)
        arrays.append(cells.to_arrow())
        fields.append(pa.field(name, arrays[-1].type))
    if IMAGES in batch.schema.names:
        fields.append(batch.field(IMAGES))
        arrays.append(batch[IMAGES])
        brightest = int(images_of(batch).max())
    compact = pa.Table.from_arrays(arrays, schema=pa.schema(fields)) if arrays else batch
    return compact, Survey(batch.num_rows, profiles, brightest)


def recount(questions: Mapping[str, Question], bins: int, compact: pa.Table) -> dict[str, Tally]:
    """Count, in a batch that `survey` returned, what the tallies were too coarse to tell."""
    answers: dict[str, Tally] = {}
    for name, question in questions.items():
        cells = Cells.of(name, compact[name])
        if isinstance(question, list):
            answers[name] = TextTally.of(cells.spelled(), TEXT_LIMIT, question)
        else:
            answers[name] = NumberTally.of(cells, bins, question)
    return answers


def _counted(profile: Profile, cells: Cells, plan: Plan) -> Profile:
    if cells.kind == "text":
        limit = MAX_VALUES if profile.name in plan.unpooled else TEXT_LIMIT
        missing = cells.count(to_numpy(cells.entries.is_null()))
        return replace(profile, missing=missing, texts=TextTally.of(cells, limit))
    missing = cells.count(np.isnan(cells.entries)) - profile.evidence.strays
    return replace(profile, missing=missing, numbers=NumberTally.of(cells, plan.bins))
