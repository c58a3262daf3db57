import gzip
import json
import subprocess
import sys

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(segmented_table(), "data.csv")
    return tmp_path


def induce(*arguments, data="data.csv"):
    return CliRunner().invoke(main, ["induce", data, "--out", "run", *arguments])


def test_json_describes_the_run_directory(folder):
    pyarrow.csv.write_csv(segmented_table(300, seed=1), "test.csv")
    done = induce("--classic", CLASSIC, "--label", "outcome", "--test", "test.csv", "--json")
    result, model = json.loads(done.stdout), alignflow.load("run")
    assert "--max-fuds 4 --shuffles 2" in done.stderr
    assert (result["events"], result["test"]["events"]) == (1200, 300)
    assert (result["fuds"], result["fingerprint"]) == (len(model.decomposition), model.fingerprint)
    assert list(result["seconds"]) == ["ingest", "induce", "score", "publish"]
    assert "outcome" not in model.columns
    for name, scores in (("summation", result), ("test-summation", result["test"])):
        nodes = pq.read_table(f"run/{name}.parquet")
        assert sum(nodes["density"].to_pylist()) == pytest.approx(scores["density"])
        assert json.loads((folder / f"run/{name}.json").read_text())["density"] == scores["density"]
    assert not (folder / "run/.unfinished").exists()


def test_the_tree_labels_training_and_held_out_scores():
    shown = induce("--max-fuds", "2", "--test", "data.csv").stdout.lower()
    assert all(word in shown for word in ("training", "held-out", "evidence", "1,200"))


def test_a_narrow_terminal_still_names_every_column_read(folder):
    table = segmented_table()
    pq.write_table(
        table.rename_columns([f"the column {n}" for n in table.column_names]), "a.parquet"
    )
    shown = induce("--classic", CLASSIC, data="a.parquet").stdout.partition("\nsum")[0]
    nodes = alignflow.load("run").decomposition
    assert shown.count("the column") == sum(len(node.fud.underlying) for node in nodes)
    assert max(map(len, shown.splitlines())) <= 80


def test_segments_are_told_in_words_under_the_names_that_predict_gives(folder):
    rows = ["cat,meows,home"] * 60 + ["dog,barks,yard"] * 40
    (folder / "data.csv").write_text("\n".join(["animal,sound,place", *rows]))
    shown = induce("--label", "place", "--header").stdout
    dog = alignflow.predict("run", "data.csv", header=True)["slice"][-1]
    assert (
        f"{dog}: 40 rows; place is yard in 100%\n  animal is dog: 100% here, 0% elsewhere" in shown
    )


def test_help_has_sections_and_a_mistyped_command_a_hint():
    own, _, workers = induce("--help").stdout.partition("Workers:")
    assert "--out" in own
    assert "--scheduler" in workers
    assert "Did you mean 'induce'?" in CliRunner().invoke(main, ["indcue"]).stderr


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "bad.csv"),
        (b"", [], "bad.csv"),
        (b"a,b\n", [], "bad.csv"),
        (b"a,b\nx,y\nx,y,z\n", [], "bad.csv"),
        (gzip.compress(b"a,b\n" + b"x,y\n" * 99)[:-12], [], "bad.csv"),
        (b"a,b\nx,y\n", ["--label", "c"], "'c'"),
        (b"a,b\nx,y\n", ["--var", "c"], "'c'"),
        (b"a,b\nx,y\n", ["--ignore", "c"], "'c'"),
        (b"a,b\nx,y\n", ["--test", "absent.csv"], "absent.csv"),
        (b"a,b\nx,y\n", ["--priority", "label-modal"], "--label"),
        (b"a,b\nx,y\n", ["--var", "a", "--label", "a"], "never searched"),
        (b"a,b\nx,y\n", ["--beam-width", "0"], "--beam-width"),
        (b"a,b\nx,y\n", ["--classic", "1,2,3"], "eleven"),
        (b"a,b\nx,y\n", ["--max-resident-events", "-1"], "--max-resident-events"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(folder, content, arguments, message):
    if content is not None:
        (folder / "bad.csv").write_bytes(content)
    done = induce(*arguments, "--json", data="bad.csv")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.count("Error: ") == 1
    assert message in done.stderr
    assert not (folder / "run").exists()


@pytest.mark.parametrize("as_is", [[], ["--as-is"]])
@pytest.mark.parametrize(("rows", "reason"), [(1, "two rows"), (9, "more than one value")])
def test_data_without_variety_gives_an_empty_model_and_says_why(folder, rows, reason, as_is):
    (folder / "data.csv").write_text("a,b\n" + "x,y\n" * rows)
    done = induce(*as_is)
    assert done.exit_code == 0
    assert reason in done.stderr
    assert not alignflow.load("run").decomposition


@pytest.mark.parametrize(("effort", "reason"), [("0", "no dependence"), ("6", "beats noise")])
def test_independent_columns_give_an_empty_model_and_say_why(folder, effort, reason):
    (folder / "data.csv").write_text("a,b\n" + "x,u\nx,v\ny,u\ny,v\n" * 50)
    assert reason in induce("--effort", effort).stderr


def test_help_loads_no_heavy_library():
    heavy = {"numpy", "dask", "pyarrow", "prefect", "rich"}
    script = f"""
import sys
from alignflow.cli import main
for arguments in (["--help"], ["induce", "--help"]):
    main(arguments, standalone_mode=False)
sys.exit(str({heavy} & set(sys.modules) or "") or None)
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
