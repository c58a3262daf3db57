import csv

import pyarrow as pa
import pytest

from alignflow.storage.table_file import write_table


@pytest.mark.parametrize(
    ("text", "marked"),
    [("=A1", True), ("-2+3", True), ("+1-555-0100", True), ("-1\n=A1", True)]
    + [(number, False) for number in ("-1e-05", "-1,234.5", "+3", "--")],
)
def test_only_formulas_are_marked_in_cells_and_in_headings(tmp_path, text, marked):
    write_table(
        tmp_path / "out.csv", [pa.table({text: [text, None], "n": [1, 2]})], overwrite=False
    )
    expected = "'" * marked + text
    with open(tmp_path / "out.csv", newline="") as file:
        assert [*csv.reader(file)] == [[expected, "n"], [expected, "1"], ["", "2"]]
