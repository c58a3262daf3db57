"""Time label entropy and the conditional tuple builder, in CPU seconds on one core.

    python benchmarks/analysis.py DATA [--reference COMMAND]

DATA is a folder with mushroom/mushroom.csv, ames/ (Kaggle's files) and
kddcup99/kddcup99-10pct.parquet. The builder is compared with the same search on pandas group-bys,
or with an outside command. That is given CODES.npy (variables by events, the label last), the
most variables and the beam width, and prints its CPU seconds.
"""

import argparse
import shlex
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from routing import best_seconds

from alignflow import Table
from alignflow.flows.studies import ames
from alignflow.search.conditional import conditional_tuples


def time_pandas(codes, max_size, width):
    frame, label = pd.DataFrame(codes.T), len(codes) - 1

    def total(variables):
        counts = frame.groupby(sorted(variables), sort=False).size().to_numpy()
        return (counts * np.log(counts)).sum()

    def extend(parents):
        rows = [[frozenset([*parent, added]) for added in range(label)] for parent in parents]
        distinct = {each for row in rows for each in row}
        scores = {each: (total(each) - total({*each, label})) / len(frame) for each in distinct}
        return [np.round([scores[each] for each in row], 12) for row in rows]

    started = time.process_time()
    conditional_tuples(extend, max_size, width)
    return time.process_time() - started


def time_command(command, codes, max_size, width):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "codes.npy"), codes)
        words = [*shlex.split(command), str(path), str(max_size), str(width)]
        return float(subprocess.run(words, check=True, capture_output=True).stdout)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--reference", metavar="COMMAND")
    options = parser.parse_args()
    rival = partial(time_command, options.reference) if options.reference else time_pandas

    kdd = Table.read(options.data / "kddcup99" / "kddcup99-10pct.parquet", as_is=True)
    seconds = best_seconds(lambda: kdd.histogram(kdd.columns).label_entropy("label"))
    print(f"label entropy of KDD Cup's {len(kdd.columns) - 1} columns, as is: {seconds:.3f} s")

    mushroom = Table.read(options.data / "mushroom" / "mushroom.csv", as_is=True)
    houses = ames.bucketed(ames.read(options.data / "ames"))
    for name, table, label, max_size, width in (
        ("mushroom", mushroom, "edible", 4, 10),
        ("ames", houses.table(houses.train), ames.LABEL, 5, 60),
        ("kddcup", kdd, "label", 3, 5),
    ):
        ours = best_seconds(
            partial(table.conditional_tuples, label, max_size=max_size, beam_width=width)
        )
        order = sorted(table.columns, key=lambda column: column == label)
        theirs = rival(table.history.select(order).read_all(), max_size, width)
        print(
            f"{name:9} {max_size} variables, beam {width:2}:  ours {ours:.4f} s   "
            f"rival {theirs:7.2f} s   {theirs / ours:.0f} times faster",
            flush=True,
        )


if __name__ == "__main__":
    main()
