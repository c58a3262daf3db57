import json

import pytest
from click.testing import CliRunner

from alignflow.cli import main

NAME = "a\x1b]0;title\x07"


@pytest.mark.parametrize(
    "command",
    [["ingest", "--out", "history"], ["measure", "--var", NAME], ["summation", "model.json"]],
    ids=["a note", "a table", "an error"],
)
def test_control_codes_in_a_file_never_reach_the_terminal(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text(f"{NAME},b\n" + "".join(f"{n / 7},x\n" for n in range(50)))
    transform = {"derived": [NAME], "history": {"hsystem": [], "hstates": []}}
    (tmp_path / "model.json").write_text(json.dumps([transform]))
    shown = CliRunner().invoke(main, [*command, "data.csv"], color=True).output
    assert "a\\x1b]0;title\\x07" in shown
    assert "\x07" not in shown
