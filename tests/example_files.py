"""Small made-up files and variables, under the names that the manual's examples use."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from customers import customers
from PIL import Image

import alignflow
from alignflow.pipeline.ingest import ingest
from alignflow.reading import Reading

from servers import ROOT

ROWS = 120


def table(label="outcome", seed=0, **names):
    frame = customers(ROWS, seed)[["id", "plan", "contract", "payment", "status"]]
    return frame.rename(columns={"status": label, **names})


def houses(seed=0, **names):
    random = np.random.default_rng(seed)
    area, zone = random.integers(500, 3000, ROWS), random.integers(1, 4, ROWS)
    price = (100 * area + 20_000 * zone) * random.lognormal(0, 0.05, ROWS)
    columns = {"id": range(ROWS), "address": random.integers(9, size=ROWS), "zone": zone}
    return pd.DataFrame(columns | {"area": area, "price": price.round()}).rename(columns=names)


def ames(seed=0):
    frame = houses(seed, zone="MS_SubClass", area="Gr_Liv_Area", price="SalePrice")
    return frame.assign(outcome=np.where(frame["SalePrice"] > 200_000, "kept", "sold"))


def mushrooms():
    frame = table("edible", plan="odor", contract="habitat", payment="spore-print-color")
    return frame.drop(columns="id")


def booster():
    import xgboost

    frame = houses()
    rows = xgboost.DMatrix(frame[["zone", "area"]], frame["price"])
    return xgboost.train({"max_depth": 2, "nthread": 1}, rows, 5)


def pictures(seed=0):
    """Plain black or white, since any richer picture takes seconds to search."""
    labels = np.random.default_rng(seed).integers(2, size=150, dtype=np.uint8)
    return np.tile(255 * labels[:, None, None], (28, 28)), labels


def save_pictures(folder, seed):
    images, labels = pictures(seed)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{number}.png")


def save_parts(pattern):
    pattern.parent.mkdir()
    for seed in range(2):
        table("returned", seed).to_parquet(pattern.parent / f"{seed}.parquet")


TABLES = {
    "data.csv": table,
    "held-out.csv": lambda: table(seed=1),
    "holdout.csv": lambda: table(seed=1),
    "next-month.csv": lambda: table(seed=2),
    "test.parquet": lambda: table(seed=1),
    "orders.parquet": lambda: table(id="order_id"),
    "adult.parquet": table,
    "customers.csv": lambda: customers(ROWS),
    "mushroom.csv": mushrooms,
    "houses.csv": houses,
    "later.csv": lambda: houses(1),
    "new.csv": lambda: table(seed=1).join(houses(2).drop(columns=["id", "price"])),
    "train.csv": ames,
    "test.csv": lambda: ames(1),
}
OTHERS = {
    "run": lambda path: alignflow.induce(table(), path, label="outcome"),
    "run-a": lambda path: alignflow.induce(table(), path),
    "run-b": lambda path: alignflow.induce(table(seed=2), path),
    "adult-run": lambda path: alignflow.train(table(), path, label="outcome"),
    "houses-run": lambda path: alignflow.train(houses(), path, label="price"),
    "xgboost.json": lambda path: booster().save_model(path),
    "history": lambda path: ingest(table(), str(path), Reading()),
    "models/orders": lambda path: shutil.copytree(ROOT / "tests/flows/samples/job-1", path),
    "sales/*.parquet": save_parts,
    "digits": lambda path: save_pictures(path, 0),
    "held-out": lambda path: save_pictures(path, 1),
}
VARIABLES = {
    "alignflow": lambda: alignflow,
    "frame": table,
    "held_out": lambda: table(seed=1),
    "X": lambda: table().drop(columns="outcome"),
    "y": lambda: table()["outcome"],
    "X_new": lambda: table(seed=1).drop(columns="outcome"),
    "images": lambda: pictures()[0],
    "houses": houses,
    "booster": booster,
    "train": ames,
    "test": lambda: ames(1),
    "new_rows": lambda: ames(2),
}


def provide(names):
    """Make those of the files that are known here and do not exist yet."""
    for name in names:
        if name in TABLES | OTHERS and not any(Path().glob(name)):
            if name in OTHERS:
                OTHERS[name](Path(name))
            elif name.endswith(".csv"):
                TABLES[name]().to_csv(name, index=False)
            else:
                TABLES[name]().to_parquet(name)


def variables(code):
    return {name: VARIABLES[name]() for name in VARIABLES.keys() & set(re.findall(r"\w+", code))}
