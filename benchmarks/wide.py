"""Time every command and estimator on generated data of three sizes, beside its peer.

    python benchmarks/wide.py
    python benchmarks/wide.py --rows 30000 --folder kept               keep inputs and results
    python benchmarks/wide.py --rows 30000 --folder kept --only train  repeat one case there

Each cell is one fresh process on one thread: CPU seconds (peak megabytes). This process imports
nothing large, because a child's peak starts from its parent's.
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from commands import alignflow, measure

HERE = Path(__file__).resolve().parent
ONE = "--workers 1"
IMAGES = "images.npy --labels labels.npy"
TRAIN = "--ignore spend --test test.csv"

# In order: later cases read what earlier ones wrote.
COMMANDS = {
    "ingest": f"ingest table.csv --out history {ONE}",
    "induce": f"induce table.csv --label churn --max-fuds 3 --out run {ONE}",
    "summation": f"summation run table.csv {ONE}",
    "export": "export run --out reference.json",
    "measure": f"measure table.csv --var word1 --var word2 --var count1 {ONE}",
    "tuples": f"tuples table.csv {ONE}",
    "tuples --label": f"tuples table.csv --label churn {ONE}",
    "report": f"report run {ONE}",
    "run": "run job.toml",
    "compare": f"compare run job {ONE}",
    "regress": f"regress table.csv --label spend --ignore churn {ONE}",
    "train": f"train table.csv --label churn {TRAIN} --out trained {ONE}",
    "predict": f"predict trained table.csv --out predicted.parquet {ONE}",
    "explain --row": f"explain trained table.csv --row 7 {ONE}",
    "explain --slice --out": f"explain run table.csv --slice --out reasons.parquet {ONE}",
    "induce, images": f"induce {IMAGES} --effort 0 --max-fuds 7 --out shapes {ONE}",
    "tree, images": f"tree {IMAGES} --out tree.json",
    "evaluate, images": f"evaluate tree.json {IMAGES} --test images.npy --test-labels labels.npy"
    f" {ONE}",
    "draw, images": f"draw shapes {IMAGES} --out paths.png",
    "query, images": f"query shapes {IMAGES} --row 7 --out query.png",
}
ESTIMATORS = {
    "AlignmentInducer": "inducer",
    "AlignmentClassifier": "classifier",
    "AlignmentRegressor": "regressor",
}
PEERS = {
    "ingest": ("pyarrow, CSV to Parquet", "to_parquet"),
    "measure": ("pandas group-by", "group_by"),
    "regress": ("LassoCV", "lasso"),
    "train": ("HistGradientBoostingClassifier", "boosted_classifier"),
    "predict": ("HistGradientBoostingClassifier", "boosted_predict"),
    "tree, images": ("DecisionTreeClassifier", "entropy_tree"),
    "AlignmentRegressor": ("HistGradientBoostingRegressor", "boosted_regressor"),
}


def cell(measured, score=""):
    return f"{measured.cpu:.1f} ({measured.megabytes:,.0f}) {score}".strip()


def script(name):
    measured = measure(sys.executable, HERE / "wide_scripts.py", name)
    return cell(measured, measured.output)


def command(line):
    words = line.split()
    if words[0] == "run":  # Or it would find nothing new.
        shutil.rmtree("job", ignore_errors=True)
    return cell(alignflow(*words, *["--overwrite"] * ("--out" in words)))


def column(folder, rows, cases):
    """Yield the title and the cell of each case and peer."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "job.toml").exists():
        measure(sys.executable, HERE / "wide_inputs.py", folder, rows)
    with contextlib.chdir(folder):
        for case in cases:
            ours = command(COMMANDS[case]) if case in COMMANDS else script(ESTIMATORS[case])
            yield (case, ""), ours
            if case in PEERS:
                yield (case, PEERS[case][0]), script(PEERS[case][1])


def main():
    cases = [*COMMANDS, *ESTIMATORS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 30_000, 300_000])
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, metavar="CASE")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    table = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        os.environ.pop("PREFECT_API_URL", None)  # So that `run` starts a server of its own.
        os.environ.update(
            OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", PREFECT_HOME=str(folder / "prefect")
        )
        for rows in options.rows:
            for title, figures in column(folder / str(rows), rows, options.only):
                print(rows, *title, figures, file=sys.stderr, flush=True)
                table.setdefault(title, []).append(figures)
    print("| |", " | ".join(f"{rows:,} rows" for rows in options.rows), "|")
    print("|---|" + "--:|" * len(options.rows))
    for (case, peer), cells in table.items():
        print("|", f"↳ {peer}" if peer else f"`{case}`", "|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
