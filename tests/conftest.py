"""Fixtures for every test, and an environment in which nothing leaves this machine."""

import os
import tempfile
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from servers import ROOT, free_port, minio_settings, running

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")


def pytest_configure(config):
    """Replace the developer's own settings before any library or child process reads them."""
    home = tempfile.TemporaryDirectory(prefix="alignflow-tests-")
    config.add_cleanup(home.cleanup)
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_", "PREFECT_", "DASK_", "KUBE")):
            del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="dummy-access-key",
        AWS_SECRET_ACCESS_KEY="dummy-secret-key",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        DO_NOT_TRACK="1",
        PREFECT_HOME=home.name,
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
    )


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and published results, which is not part of the project."""
    folder = Path(os.environ.get("ALIGNFLOW_SHARED", ROOT.parent / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no reference data in {folder}: set ALIGNFLOW_SHARED")
    return folder.resolve()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The address of an S3 server. This process and its children already point at it."""
    folder, url = tmp_path_factory.mktemp("minio"), os.environ["AWS_ENDPOINT_URL"]
    command = ["minio", "server", folder / "data", "--address", url.removeprefix("http://")]
    env = minio_settings(os.environ, folder)
    with running(command, folder / "log", lambda: answers(f"{url}/minio/health/cluster"), env):
        yield url


@pytest.fixture
def bucket(minio):
    """The URL of a new, empty bucket: `s3://name`."""
    import s3fs

    name = f"test-{uuid.uuid4().hex}"
    s3fs.S3FileSystem().mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The API address of a Prefect server, which the rest of the tests' flows then use."""
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    folder, port = tmp_path_factory.mktemp("prefect"), free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", port, "--no-ui"]
    env = {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1",
    }
    with (
        running(command, folder / "log", lambda: answers(f"{url}/health"), env),
        temporary_settings({PREFECT_API_URL: url}),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PREFECT_API_URL", url)
        yield url
        EventsWorker.drain_all()
