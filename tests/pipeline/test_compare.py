import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.cli import main
from alignflow.pipeline.compare import compare, tabulate
from alignflow.pipeline.summation import score


@pytest.fixture
def induce(tmp_path):
    def run(name, table, **options):
        pq.write_table(table, data := tmp_path / f"{name}.parquet")
        return alignflow.induce(data, tmp_path / name, classic=CLASSIC, workers=1, **options)

    return run


def test_the_old_model_is_scored_on_the_new_data_with_the_new_shuffles(induce):
    drifted = segmented_table(2400, seed=1).filter(pc.field("kind") != "v0")
    old, new = induce("old", segmented_table()), induce("new", drifted, shuffles=5)
    crossed = score(old.model, drifted, shuffles=5, seed=5)
    comparison = compare(old.run, new.run)
    densities = [each["density"] for each in comparison["scores"].values()]
    assert densities == [old.density, crossed.density, new.density]
    shares = {
        before.fud: (before.events / old.events, after.events / new.events)
        for before, after in zip(old.summation.nodes[1:], crossed.nodes[1:], strict=True)
    }
    moved = comparison["slices"]
    assert {each["fud"]: (each["old_share"], each["new_share"]) for each in moved} == shares
    assert abs(moved[0]["old_share"] - moved[0]["new_share"]) == max(map(np.ptp, shares.values()))


def test_columns_and_values_that_came_or_went(induce):
    table, amounts = segmented_table(), np.random.default_rng(0).normal(size=1200)
    old = induce("old", table.append_column("amount", pa.array(amounts)))
    changed = table.drop_columns(["kind", "noise"]).append_column("sort", table["kind"])
    changed = changed.append_column("noise", pc.replace_substring(table["noise"], "v1", "v9"))
    new = induce("new", changed.append_column("amount", pa.array(amounts + 1)))
    comparison = compare(old.run, new.run)
    assert comparison["columns"] == {"came": ["sort"], "went": ["kind"]}
    assert comparison["values"] == {"noise": {"came": ["v9"], "went": ["v1"]}}
    assert comparison["rebucketed"] == ["amount"]
    assert comparison["scores"]["old_model_on_new_data"] is None
    assert "'kind'" in comparison["note"]


def test_a_value_that_became_rare_is_not_said_to_have_vanished(induce):
    def towns(rows):
        names = [f"rare {row % 100}" if row % 4 else "capital" for row in range(1200 - rows)]
        return segmented_table().append_column("town", pa.array(names + ["port"] * rows))

    comparison = compare(induce("old", towns(300)).run, induce("new", towns(1)).run)
    assert ("port" in comparison["values"]["town"]["went"], comparison["pooled"]) == (
        True,
        ["town"],
    )
    assert tabulate(comparison)["Columns and values"][1][0] == "common values of town"


def test_data_that_has_since_changed_is_used_only_when_named(induce, tmp_path):
    old, new = induce("old", segmented_table()), induce("new", segmented_table(seed=1))
    pq.write_table(segmented_table(seed=2), data := tmp_path / "new.parquet")
    printed = CliRunner().invoke(main, ["compare", old.run, new.run]).stdout
    assert "has changed or gone" in printed
    assert "old model on new data" not in printed

    named = CliRunner().invoke(main, ["compare", old.run, new.run, "--data", str(data), "--json"])
    densities = [each["density"] for each in json.loads(named.stdout)["scores"].values()]
    assert densities[1:] == [score(each.model, data, seed=5).density for each in (old, new)]
