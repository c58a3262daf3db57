"""The Prefect server that flows report to: the user's own, or else a temporary one."""

import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from alignflow.errors import ClusterError
from alignflow.storage.files import redact


def configured_server() -> str | None:
    """The API address in Prefect's environment variables, profile or project files."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url or None


@contextmanager
def prefect_session(*, scheduling: bool = False) -> Iterator[None]:
    """Make a server available to the flows called inside. Import Prefect only inside, too.

    A temporary server turns schedules into runs only with `scheduling`.
    """
    if url := configured_server():
        _check_server(url)
        yield
        return

    from prefect.events.worker import EventsWorker
    from prefect.settings import temporary_settings

    with _temporary_server(scheduling) as settings, temporary_settings(settings):
        try:
            yield
        finally:
            EventsWorker.drain_all()  # It would keep calling a server that has gone.


@contextmanager
def quiet_console() -> Iterator[None]:
    """Send Prefect's logs only to its server, for a caller that reports faults by itself."""
    logger, sink = logging.getLogger("prefect"), logging.NullHandler()
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(sink)
    try:
        yield
    finally:
        logger.propagate = propagated
        logger.removeHandler(sink)


def _check_server(url: str) -> None:
    import httpx
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except (httpx.HTTPError, RuntimeError) as error:
        cause = error.__cause__ if isinstance(error, RuntimeError) else error
        if isinstance(cause, httpx.HTTPStatusError) and cause.response.status_code in (401, 403):
            remedy = "It refused the credentials: set PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
        else:
            remedy = "Start it, or unset PREFECT_API_URL to use a temporary one."
        raise ClusterError(f"Cannot use the Prefect server at {redact(url)}. {remedy}") from None


@contextmanager
def _temporary_server(scheduling: bool) -> Iterator[dict[Any, Any]]:
    """Run a private server, and give the client settings that lead to it."""
    from prefect import settings

    password = f"alignflow:{secrets.token_hex()}"  # Loopback is open to the machine's other users.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "alignflow.flows.server", *["--scheduling"] * scheduling],
        env=env | {"PREFECT_SERVER_API_AUTH_STRING": password},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # After Ctrl-C the flow still has its last state to report.
    ) as server:
        assert server.stdout
        yield {
            settings.PREFECT_API_URL: f"http://127.0.0.1:{int(server.stdout.readline())}/api",
            settings.PREFECT_API_AUTH_STRING: password,
            settings.PREFECT_API_REQUEST_TIMEOUT: 300,
            settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        }
