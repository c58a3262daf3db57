"""The default search beside the best published one-level models, for three seeds.

    python benchmarks/quality.py DATA [CASE ...]

DATA holds mnist/ and ames/. Only the model's size and the shuffles are set, as published.
"""

import argparse
from pathlib import Path

from commands import induce

TRAIN, TEST = "mnist/train-images-idx3-ubyte.gz", "mnist/t10k-images-idx3-ubyte.gz"

# Data, options, held-out data, and the published model's density on the same events.
CASES = {
    "mnist-15": (
        TRAIN,
        "--every 8 --max-fuds 15 --max-derived-volume 1024 --shuffles 3",
        TEST,
        81_150,
    ),
    "mnist-127": (TRAIN, "--max-fuds 127 --max-derived-volume 2048 --shuffles 1", TEST, 119_300),
    "ames": (
        "ames/joint-bucketed.csv",
        "--as-is --max-fuds 20 --max-derived-volume 2919 --shuffles 10",
        None,
        11_133,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    given = parser.parse_args()
    for name in given.cases:
        file, options, test, published = CASES[name]
        held_out = ["--test", given.data / test] if test else []
        for seed in range(3):
            run = induce(given.data / file, *options.split(), *held_out, "--seed", seed)
            scores = run.json["test"] or run.json
            print(
                f"{name}, seed {seed}: density {scores['density']:,.0f} (published {published:,}) "
                f"on {scores['events']:,} events, {run.json['fuds']} fuds, {run.cpu:.1f} s of CPU",
                flush=True,
            )
