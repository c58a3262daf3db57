"""Write the inputs of wide.py: python benchmarks/wide_inputs.py FOLDER ROWS"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

SIDE, SHAPES = 16, 10


def table(rows, random):
    """Orders of six kinds of customer, with a class (`churn`) and a quantity (`spend`)."""
    kind, wealth = random.integers(0, 6, rows), random.normal(size=rows)

    def follows(cause, values):
        return np.where(random.random(rows) < 0.6, cause, random.integers(0, values, rows)) % values

    def words(stem, codes):
        return pa.array([f"{stem} {n}" for n in range(codes.max() + 1)]).take(codes)

    counts = [follows(kind * (n + 1), n + 3) for n in range(6)]
    codes = [follows(kind + counts[n], 2 * n + 2) for n in range(6)]
    numbers = [wealth * (n % 3) + (kind == n) + random.normal(size=rows) for n in range(8)]
    signal = numbers[1] / 2 + np.sin(numbers[0]) + (codes[1] == counts[1]) + codes[0] * numbers[3]
    gaps = [random.random(rows) < 0.05 * (n % 2) for n in range(8)]
    return pa.table(
        {
            "id": np.char.add("u", random.permutation(rows).astype(str)),
            "day": np.datetime64("2024-01-01") + random.integers(0, 730, rows),
            "town": words("town", random.zipf(1.3, rows) % 200),
            "member": wealth + random.normal(size=rows) > 0,
            **{f"count{n}": each for n, each in enumerate(counts)},
            **{f"word{n}": words("word", each) for n, each in enumerate(codes)},
            **{f"x{n}": pa.array(each.round(4), mask=gaps[n]) for n, each in enumerate(numbers)},
            "churn": np.where(signal + random.logistic(size=rows) > 1, "yes", "no"),
            "spend": (100 + 10 * signal + 5 * random.normal(size=rows)).round(2),
        }
    )


def images(rows, random):
    """Ten shapes of three bars, each moved by up to two pixels, with 3% of the pixels flipped."""
    shapes = np.zeros((SHAPES, SIDE, SIDE), bool)
    for shape in shapes:
        for bar, (across, along) in enumerate(random.integers(2, 8, (3, 2))):
            (shape.T if bar % 2 else shape)[2 * across - 2 : 2 * across, along : along + 7] = True
    moved = np.array([np.roll(shapes, (y - 2, x - 2), (1, 2)) for y, x in np.ndindex(5, 5)])
    labels = random.integers(0, SHAPES, rows)
    ink = moved[random.integers(0, len(moved), rows), labels]
    ink ^= random.integers(0, 100, ink.shape, np.uint8) < 3
    return ink * np.uint8(255), labels


def write(folder, rows):
    random = np.random.default_rng(2718)
    pyarrow.csv.write_csv(table(rows, random), folder / "table.csv")
    pyarrow.csv.write_csv(table(rows // 5, random), folder / "test.csv")
    pixels, labels = images(rows, random)
    np.save(folder / "images.npy", pixels)
    np.save(folder / "labels.npy", labels)
    (folder / "job.toml").write_text(
        'data = "table.csv"\nout = "job"\nlabel = "churn"\nmax_fuds = 3\neffort = 0\nworkers = 1\n'
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
