import bz2
import csv
import gzip
import io
import lzma
import struct
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import as_if_large, cells, decided, load

from alignflow.encoding import Encoding
from alignflow.errors import InputError

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "town": RANDOM.choice(["Zürich", "St. Ives", "NA", "None", "a, b"], 60),
        "price": np.append(RANDOM.normal(1000, 1500, 59).round(2), np.nan),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(0, 300, 60), "D"),
        "rooms": RANDOM.integers(1, 5, 60),
        "sold": RANDOM.random(60) < 0.5,
    }
)
CLEAN = FRAME.to_csv(index=False)
IMAGES = RANDOM.integers(0, 256, (30, 3, 4), dtype=np.uint8)


def text(**options):
    return FRAME.to_csv(index=False, **options)


def priced(spell, **options):
    prices = FRAME.price.map(spell, na_action="ignore")
    return FRAME.assign(price=prices).to_csv(index=False, **options)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def expected():
    return cells(load(FRAME))


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": text(sep=";", decimal=","),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "byte-order mark and Windows line ends": "\ufeff" + text(lineterminator="\r\n"),
    "old Mac line ends": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n", 3) + "\n" * 900,
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales;;;;\n;;;;\n" + text(sep=";"),
    "comments": "# exported, today\n# by, us, all\n" + CLEAN,
    "stray spaces": text(sep="\t").replace("\t", " \t "),
    "separators after the data only": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "two files joined": FRAME[:30].to_csv(index=False) + FRAME[30:].to_csv(index=False),
    "index": FRAME.to_csv(),
    "missing": text(na_rep="#N/A"),
    "day first": text(date_format="%d/%m/%Y"),
    "month first": text(date_format="%m/%d/%y 12:00 AM"),
    "month names": text(date_format="%B %d, %Y"),
    "time zone": text(date_format="%Y-%m-%dT02:00:00+02:00"),
    "currency": priced("${:,.2f}".format),
    "accounts": priced(lambda price: f"({-price})" if price < 0 else price),
    "thousands points": priced(
        lambda p: f"{p:_.2f} €".replace(".", ",").replace("_", "."), sep=";"
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, save, expected):
    path = save(SAVED[form])
    assert cells(load(path)) == expected
    with as_if_large():
        assert cells(load(path)) == expected


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.csv.gz", gzip.compress),
        ("a.CSV.BZ2", bz2.compress),
        ("a.csv.xz", lzma.compress),
        ("a.csv.zst", partial(pa.compress, codec="zstd", asbytes=True)),
        ("a.zip", zipped),
    ],
)
def test_compressed_files(name, pack, save, expected):
    packed = pack(CLEAN.encode())
    with as_if_large():
        assert cells(load(save(packed, name))) == expected
    with pytest.raises(InputError, match="truncated or damaged"):
        load(save(packed[:-30], name))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_character_encoding_is_named_by_the_user(encoding, save, expected):
    path = save(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        load(path)
    with as_if_large():
        assert cells(load(path, text_encoding=encoding)) == expected


def test_a_row_of_totals_is_dropped_only_if_it_adds_up(save, expected):
    assert cells(load(save(f"{CLEAN}Total,,,{FRAME.rooms.sum()},\n"))) == expected
    assert load(save(f"{CLEAN}Total,,,3,\n")).events == 61


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (text(header=False), ("x0", "x1", "x2", "x3", "x4")),
        ("1,5;2,25\n3,5;4\n", ("x0", "x1")),
        ("1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", ("x0", "x1")),
        ("p,x,p\ne,x,s\np,b,p\ne,b,s\n", ("x0", "x1", "x2")),
        ("a,b\na,b\nb,a\nb,b\n", ("a", "b")),
        ("land,2019,2020\nx,5,6\ny,7,8\n", ("land", "2019", "2020")),
        ("0,1\n5,6\n7,8\n", ("0", "1")),
        ("word\nyes\nno\n", ("word",)),
    ],
)
def test_a_header_is_told_from_data(content, names, save):
    assert load(save(content)).encoding.names == names


@pytest.mark.parametrize("length", [1_900_000, 5_000_000])
def test_a_very_long_cell(length, save):
    history = load(save("a,b\n" + "1,x\n" * 300_000 + f"2,{'y' * length}\n3,x\n"))
    assert history.counts[0].tolist() == [300_000, 1, 1]


def test_the_layout_can_be_stated(save):
    path = save("made on,Monday\n1 2\n3 4\n5 6\n")
    history = load(path, skip_rows=1, delimiter=" ", header=True)
    assert cells(history) == {"1": ["3", "5"], "2": ["4", "6"]}


@pytest.mark.parametrize(
    ("content", "remedy", "options", "values"),
    [
        (
            "d\n01/02/2024\n03/02/2024\n",
            "--date-format",
            {"date_format": "%m/%d/%Y"},
            ("2024-01-02", "2024-03-02"),
        ),
        ("d;e\n1,250;a\n7;b\n", "--decimal", {"decimal": "."}, ("7", "1250")),
        ("d;e\n1.250;a\n7;b\n", "--decimal", {"decimal": ","}, ("7", "1250")),
    ],
)
def test_an_ambiguous_column_names_the_option(content, remedy, options, values, save):
    with pytest.raises(InputError, match=f"data.csv: Column 'd'.*{remedy}"):
        load(save(content))
    assert load(save(content), **options).encoding["d"].values == values


def test_other_columns_settle_a_notation_even_when_they_are_not_wanted(save):
    path = save("d;e\n1.250;0,5\n7;1\n")
    history = load(path)
    assert cells(history)["d"] == ["1250", "7"]
    assert cells(load(path, history.encoding.select(["d"]))) == {"d": ["1250", "7"]}


@given(
    st.lists(st.tuples(*[st.text('ab,"\n é', max_size=6)] * 2), min_size=1, max_size=30),
    st.integers(20, 80),
    st.sampled_from(["\n", "\r\n"]),
)
def test_quoted_cells_survive_any_cut(tmp_path_factory, rows, batch_bytes, line_end):
    rows = [("p", "x", "y")] * 50 + [("quoted", *row) for row in rows]
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=line_end).writerows([("k", "u", "v"), *rows])
    with as_if_large(batch_bytes):
        assert list(zip(*cells(load(path, as_is=True)).values(), strict=True)) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "\n \n", "a.csv is empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", CLEAN + "x,1\n", "a.csv, line 62: expected 5 cells but found 2"),
        ("a.csv", CLEAN + "x,1,2,3,4,5\n" + CLEAN, "line 62: expected 5 cells but found 6"),
        ("a.csv", "a,b,c\n1,2,3,4\n5,6,7,8\n", "line 2: expected 3 cells but found 4"),
        ("a.csv", CLEAN + 'x,1,2,3,"cut sho', "line 62: a quote is never closed"),
        ("a.csv", "a,a\n1,2\n", "column name 'a' is taken"),
        ("a.csv", "a,b\nkg,m\n1,2\n3,4\n", "line 2: this looks like units"),
        ("a.csv", ",".join(["1"] * 100_001), "limit is 100,000"),
        ("a.csv", bytes(range(256)), "not utf-8 text"),
        ("a.parquet", FRAME.to_parquet()[:-50], "truncated or damaged"),
        ("a.xlsx", "not a workbook", "truncated or damaged"),
        ("a.npy", npy(IMAGES)[:-5], "truncated or damaged"),
        ("a.npy", npy(np.array([{}])), "pickled"),
        ("a.npy", npy(np.zeros((2, 4, 4, 3))), "shape"),
        ("a-ubyte.gz", gzip.compress(idx(IMAGES)[:-5]), "shorter than its header"),
        ("a.json", "{}", "must be CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_named_with_its_fault(name, content, message, save):
    with pytest.raises(InputError, match=message):
        load(save(content, name))
    with as_if_large(), pytest.raises(InputError, match=message):
        load(save(content, name))


def test_a_workbook_with_a_title_and_several_sheets(tmp_path, expected):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="sales", index=False, startrow=3, startcol=1)
        writer.sheets["sales"]["B1"] = "Sales"
        FRAME[:5].to_excel(writer, sheet_name="sample")
    with pytest.raises(InputError, match=r"'sales', 'sample'.*--sheet"):
        load(path)
    assert cells(load(path, sheet="sales")) == expected


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"town": pl.Categorical}).lazy(),
        pa.Table.from_pandas,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype(object).set_axis(frame.index + 5),
        lambda frame: frame.to_dict("records"),
    ],
)
def test_frames_in_memory(convert, expected):
    assert cells(load(convert(FRAME))) == expected
    assert cells(load(convert(FRAME), every=7)) == cells(load(FRAME[::7]))


def test_pandas_intervals_are_text_and_far_dates_are_kept_in_the_calendar():
    frame = pd.DataFrame(
        {"band": pd.cut([1, 3], [0, 2, 4]), "day": ["0001-01-01T00:00+05:00", "9999-12-31"]}
    )
    assert cells(load(frame)) == {"band": ["(0, 2]", "(2, 4]"], "day": ["0001-01-01", "9999-12-31"]}


def test_a_folder_or_glob_is_one_table(save, tmp_path, expected):
    save(FRAME[:20].to_csv(index=False), "part 2.csv")
    save(FRAME[20:].iloc[:, ::-1].to_parquet(row_group_size=7), "part 10.parquet")
    save("notes", "README.md")
    save("", "_SUCCESS")
    assert cells(load(tmp_path)) == cells(load(tmp_path / "part*")) == expected
    save("town,size\na,1\n", "part 11.csv")
    with pytest.raises(InputError, match="same columns"):
        load(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path / "*.tsv")


def test_partition_folders_are_columns(tmp_path):
    FRAME.to_parquet(tmp_path / "table", partition_cols=["town"])
    assert cells(load(tmp_path / "table")) == cells(load(FRAME.sort_values("town", kind="stable")))


def test_a_web_address(save, tmp_path, expected):
    save(CLEAN)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        assert cells(load(f"{address}/data.csv?token=secret")) == expected
        with pytest.raises(InputError, match=r"absent\.csv: no such file"):
            load(f"{address}/absent.csv?token=secret")
        server.shutdown()


@pytest.mark.parametrize("values", [None, 3, 256])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a-ubyte.gz", gzip.compress(idx(IMAGES))),
        ("a-ubyte", idx(IMAGES)),
        ("a.npy", npy(np.asfortranarray(IMAGES))),
    ],
    ids=["idx.gz", "idx", "npy"],
)
def test_images_with_labels(name, content, values, save):
    digits = np.arange(30, dtype=np.uint8) % 7
    labels = str(save(idx(digits), "labels"))
    with as_if_large(16):
        history = load(
            save(content, name), labels=labels, label="digit", every=4, pixel_values=values
        )
    assert history.encoding.names[:6] == ("digit", "<1,1>", "<1,2>", "<1,3>", "<1,4>", "<2,1>")
    assert cells(history)["digit"] == list(map(str, digits[::4]))
    pixels = IMAGES[::4].reshape(-1, 12).T.astype(int) * (values or 2) // 256
    assert np.array_equal(history.read_all()[1:], pixels)


def test_labels_must_match_the_images(save):
    with pytest.raises(InputError, match=r"30 events, but .* 29 labels"):
        load(IMAGES, labels=str(save(idx(IMAGES[1:, 0, 0]), "labels")))


def test_dim_images_are_not_all_blank():
    history = load(IMAGES // 128)
    assert cells(history) == cells(load(IMAGES))
    assert decided(history, "scaled")


def test_pixels_match_a_bare_model_by_spelling():
    bare = Encoding.from_spellings({"<3,2>": ["1", "0"]})
    assert np.array_equal(load(IMAGES, bare).read_all()[0], IMAGES[:, 2, 1] < 128)


def test_arrays_of_numbers_are_tables(save):
    array = RANDOM.integers(-3, 3, (40, 3))
    expected = {f"x{n}": list(map(str, array[:, n])) for n in range(3)}
    for data in (
        array,
        array.tolist(),
        pd.DataFrame(array),
        save(npy(array.astype(">f4")), "a.npy"),
    ):
        assert cells(load(data)) == expected
