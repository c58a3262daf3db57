"""The classic search beside the C++ reference, CPU time against CPU time.

    python benchmarks/induction.py DATA [CASE ...] [--reference COMMAND]

DATA holds mushroom/, ames/, mnist/, fashion-mnist/, adult/ and kddcup99/. The reference is run as
`COMMAND CODES.npy LIST`, with a byte array of shape (variables, events) and the eleven limits. It
should log as AlignmentRepaC does. Without it, the four main cases use its recorded times.
"""

import argparse
import re
import shlex
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from commands import alignflow, induce, measure

from alignflow.storage.zarr_history import open_history

MNIST, FASHION = (f"{name}/train-images-idx3-ubyte.gz" for name in ("mnist", "fashion-mnist"))
SMALL = "1024,8,1024,10,30,3,256,1,{},3,5"


class Case(NamedTuple):
    file: str
    reading: str
    classic: str
    reference_seconds: float | None = None
    floor: float | None = None
    """The summed density below which a fast result does not count."""


CASES = {
    "mushroom": Case(
        "mushroom/mushroom.csv", "--ignore edible", "810,8,810,40,160,4,810,1,20,7,5", 402, 30_000
    ),
    "ames": Case(
        "ames/joint-bucketed.csv", "--as-is", "2919,8,2919,50,250,5,2919,1,20,10,5", 2200, 9500
    ),
    "mnist-15": Case(MNIST, "--every 8", SMALL.format(15), 234, 57_000),
    "mnist-127": Case(MNIST, "", "2048,8,1024,30,90,3,256,1,127,1,5", 3794, 56_000),
    # Other shapes of data: dense pixels, many values, and many rows of few columns.
    "fashion-2": Case(FASHION, "--every 8", SMALL.format(15)),
    "fashion-8": Case(FASHION, "--every 8 --pixel-values 8", SMALL.format(15)),
    "adult": Case("adult/train.parquet", "--ignore income", SMALL.format(15)),
    "kddcup": Case("kddcup99/kddcup99-10pct.parquet", "--ignore label", SMALL.format(3)),
}


def start_up(folder: Path) -> float:
    """The CPU time of a whole run on a table of twelve rows. This also warms the kernels' cache."""
    rows = [f"{row % 3},{row % 3},{row % 4}" for row in range(12)]
    (tiny := folder / "tiny.csv").write_text("\n".join(["a,b,c", *rows]))
    return min(induce(tiny, "--classic", SMALL.format(1)).cpu for _ in range(4))


def run_reference(command: str, data: list, classic: str, folder: Path) -> tuple[float, int]:
    """Its CPU time, and the candidate tuples that it scored."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        alignflow("ingest", *data, "--out", f"{scratch}/history")
        np.save(
            f"{scratch}/codes.npy", open_history(f"{scratch}/history").read_all().astype(np.uint8)
        )
        run = measure(*shlex.split(command), f"{scratch}/codes.npy", classic)
    return run.cpu, sum(map(int, re.findall(r"(?:tupler|dervarser)\s+searched: (\d+)", run.output)))


def compare(name: str, root: Path, reference: str | None, folder: Path, idle: float) -> None:
    case = CASES[name]
    data = [root / case.file, *case.reading.split()]
    runs = [induce(*data, "--classic", case.classic) for _ in range(3)]
    median = sorted(runs, key=lambda run: run.cpu)[1]
    seconds = median.cpu - min(idle, 2, 0.75 * median.cpu)
    density, candidates = median.json["density"], median.json["candidates"]
    if name == "mnist-127":  # Its floor is for every eighth image.
        alignflow("induce", *data, "--classic", case.classic, "--out", folder / name)
        density = alignflow("summation", folder / name, *data, "--every", 8, "--json").json[
            "density"
        ]
    print(
        f"{name}: {median.cpu:.2f} s, {seconds:.2f} s less start-up, {median.megabytes:.0f} MB, "
        f"{1e9 * seconds / candidates:.0f} ns a candidate, "
        f"density {density:,.0f} (floor {case.floor})"
    )
    theirs = case.reference_seconds
    if reference:
        theirs, scored = run_reference(reference, data, case.classic, folder)
        print(f"  {theirs / scored / (seconds / candidates):.0f} times faster for each candidate")
    if theirs:
        source = "measured" if reference else "recorded"
        print(
            f"  reference {theirs:.0f} s ({source}): {theirs / seconds:.0f} times faster",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--reference", metavar="COMMAND")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        idle = start_up(Path(temporary))
        print(f"start-up: {idle:.2f} s; --help: {alignflow('--help').wall:.2f} s")
        for name in given.cases:
            compare(name, given.data, given.reference, Path(temporary), idle)
