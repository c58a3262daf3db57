"""The limits of a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from alignflow.errors import InputError

_CLASSIC_ORDER = "wmax,lmax,xmax,omax,bmax,mmax,umax,pmax,fmax,mult,seed"
_CLASSIC_FUDS = 20  # The classic search never stops by itself.


def _limit(meaning: str, least: int, most: int, **options: Any) -> Any:
    return field(metadata={"help": meaning, "least": least, "most": most}, **options)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Each field's metadata holds its `help` text and its `least` and `most` values."""

    max_derived_volume: int = _limit("Most states of a fud's derived variables.", 4, 2**16)
    max_layers: int = _limit("Most layers in a fud.", 1, 64)
    max_tuple_volume: int = _limit("Most states of a tuple.", 4, 2**13)
    beam_width: int = _limit("Tuples kept at each step of a beam search.", 1, 1000)
    tuples_per_layer: int = _limit("Tuples that go on to be partitioned.", 1, 1000)
    max_blocks: int = _limit("Most blocks in a partition.", 2, 6)
    max_block_volume: int = _limit("Most states of one block.", 2, 2**13)
    partitions_per_size: int = _limit("Partitions kept per tuple and number of blocks.", 1, 20)
    max_fuds: int = _limit("Most slices searched; 0 is no limit.", 0, 10**6)
    shuffles: int = _limit("Shuffled copies of each slice.", 1, 1000)
    seed: int = _limit("Seed of every random choice.", 0, 2**63 - 1)
    effort: int = _limit("Searches per slice, of which the best is kept; 0 is classic.", 0, 100)

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            least, most = limit.metadata["least"], limit.metadata["most"]
            if type(value) is not int or not least <= value <= most:
                raise InputError(
                    f"--{limit.name.replace('_', '-')} is {value!r}: "
                    f"give a whole number from {least} to {most:,}."
                )

    @classmethod
    def classic(cls, text: str) -> "Limits":
        """Read the literature's list of eleven."""
        try:
            wmax, lmax, xmax, omax, bmax, mmax, umax, pmax, fmax, mult, seed = map(
                int, text.split(",")
            )
        except ValueError:
            raise InputError(
                f"--classic is {text!r}: give eleven whole numbers, {_CLASSIC_ORDER}."
            ) from None
        try:
            return cls(
                max_derived_volume=wmax,
                max_layers=lmax,
                max_tuple_volume=xmax,
                beam_width=omax,
                max_blocks=mmax,
                tuples_per_layer=bmax // max(mmax, 1),
                max_block_volume=umax,
                partitions_per_size=pmax,
                max_fuds=fmax,
                shuffles=mult,
                seed=seed,
                effort=0,
            )
        except InputError as error:
            raise InputError(f"In --classic {text} ({_CLASSIC_ORDER}), {error}") from None

    @classmethod
    def choose(cls, events: int, valencies: Sequence[int], **given: int | None) -> "Limits":
        """Fill in the limits that are not given from the data's size and valencies."""
        typical = sorted(valencies)[3 * len(valencies) // 4] if len(valencies) else 2
        volume = given.get("max_derived_volume") or min(max(events // 4, typical**2, 64), 1024)
        chosen = {
            "max_derived_volume": int(volume),
            "max_layers": 8,
            "max_tuple_volume": int(min(max(volume, 64), 4096)),
            "beam_width": 20,
            "tuples_per_layer": 10,
            "max_blocks": 4,
            "max_block_volume": 256,
            "partitions_per_size": 1,
            "max_fuds": _CLASSIC_FUDS if given.get("effort") == 0 else 0,
            "shuffles": min(max(20_000 // max(events, 1), 1), 10),
            "seed": 0,
            "effort": 6,
        }
        return cls(**chosen | {name: value for name, value in given.items() if value is not None})
