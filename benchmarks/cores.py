"""One worker against two on the 127-fud MNIST model: whole commands, in turns, by the clock.

    python benchmarks/cores.py DATA

DATA holds mnist/. Nothing else may run meanwhile.
"""

import argparse
from pathlib import Path
from statistics import median

from commands import induce
from induction import CASES

TURNS = 7

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    case = CASES["mnist-127"]
    job = parser.parse_args().data / case.file, "--classic", case.classic
    ratios = []
    for _ in range(TURNS):
        one, two = induce(*job), induce(*job, workers=2)
        assert one.json["fingerprint"] == two.json["fingerprint"]
        ratios.append(one.wall / two.wall)
        print(
            f"one: {one.wall:.2f} s, {one.megabytes:.0f} MB; "
            f"two: {two.wall:.2f} s, {two.megabytes:.0f} MB",
            flush=True,
        )
    print(f"Two workers finish {median(ratios):.2f} times sooner (median of {TURNS})")
