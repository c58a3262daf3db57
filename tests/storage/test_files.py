import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from models import random_model

import alignflow
from alignflow.errors import InputError
from alignflow.storage import files
from alignflow.storage.zarr_history import is_history


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://KEY:wJal/K7+bPx@bucket/a.csv", "s3://bucket/a.csv"),
        ("https://me:p@ss@host/a.csv", "https://host/a.csv"),
        ("https://host:8080/data@v2/a.csv", None),
        ("https://[::1]:8080/data@v2/a.csv", None),
        ("s3://bucket/at 12:30@home.csv", None),
    ],
)
def test_only_credentials_are_redacted(url, shown):
    assert files.redact(url) == (shown or url)


def test_a_name_is_never_taken_for_a_pattern_when_removing(bucket):
    for name in ("run1/a", "run[1]/a", "run[1]/b/c", "file1", "file[1]"):
        files.write_bytes(f"{bucket}/{name}", b"x")
    files.remove(f"{bucket}/run[1]")
    files.remove(f"{bucket}/file[1]")
    assert files.list_names(bucket) == ["file1", "run1"]


@pytest.mark.parametrize("store", ["tmp_path", "bucket"])
def test_a_file_that_appears_while_a_result_is_made_is_kept(request, store):
    url = f"{request.getfixturevalue(store)}/out.csv"
    with pytest.raises(InputError, match="--overwrite"), files.whole_file(url, overwrite=False):
        files.write_bytes(url, b"theirs")
    assert files.read_bytes(url) == b"theirs"


def test_a_signed_address_names_a_file(tmp_path):
    model = random_model(0)
    alignflow.save(model, tmp_path / "model.json")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/model.json?token=secret"
        try:
            assert alignflow.load(url).fingerprint == model.fingerprint
            assert not is_history(url)
        finally:
            server.shutdown()


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (file := tmp_path / "out.csv").touch(0o600)
    files.write_result(file, b"first", overwrite=True)
    with files.whole_file(file, overwrite=True) as stream:
        stream.write(b"second")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"second", 0o600)
