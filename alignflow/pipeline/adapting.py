"""Using a history as data: its columns can be chosen and recoded, but not read afresh."""

from alignflow.encoding import Decision, Encoding
from alignflow.errors import InputError
from alignflow.options import flag
from alignflow.pipeline.staging import naming
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.history import History


def adapted(
    history: History, reading: Reading, encoding: Encoding | None, fixed: Encoding | None
) -> History:
    """See `load_history` for `encoding` and `fixed`."""
    own, given = history.encoding, encoding or fixed or Encoding(())
    with naming(files.redact(history.url or "The history")):
        _refuse_rereading(own, reading)
        if given.pixels and own.pixels and given.pixels != own.pixels:
            raise InputError(
                "The model cuts images into pixels differently. Ingest them as for the model "
                f"(--pixel-values {given.pixels.values}), or give them in place of the history."
            )
        return history.under(encoding or _chosen(own, reading, given))


def _refuse_rereading(own: Encoding, reading: Reading) -> None:
    """Allow only the options that choose columns, and those that ask for what is so already."""
    altered = any(d.action in ("bucketed", "pooled", "set aside") for d in own.decisions)
    allowed: dict[str, object] = {"as_is": not altered, "blank_rows": True}
    if pixels := own.pixels:
        allowed |= {"pixel_values": pixels.values, "cells": pixels.cells, "margin": pixels.margin}
    plain = Reading(label=reading.label, ignore=reading.ignore, keep=reading.keep)
    for option, value in vars(reading).items():
        if value not in (getattr(plain, option), allowed.get(option)):
            raise InputError(
                f"A history is already encoded. Pass {flag(option)} to ingest instead."
            )


def _chosen(own: Encoding, reading: Reading, fixed: Encoding) -> Encoding:
    ignored, decided = set(reading.ignore), {decision.column for decision in own.decisions}
    for name in (*filter(None, [reading.label]), *reading.keep, *fixed.names):
        own.index(name)
    for name in sorted(ignored - decided):
        own.index(name)
    columns = tuple(
        fixed[name] if name in fixed else own[name]
        for name in own.names
        if name in fixed or name not in ignored
    )
    decisions = [Decision(name, "ignored", "--ignore") for name in reading.ignore]
    decisions += [decision for decision in own.decisions if decision.column not in ignored]
    return Encoding(columns, own.pixels, tuple(decisions))
