"""The Prefect server that flows report to: the user's own, or else a temporary one."""

import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from alignflow.errors import ClusterError
from alignflow.storage.files import redact


def configured_server() -> str | None:
    """The API address in Prefect's environment variables, profile or project files."""
    from prefect.settings import get_current_settings

    return get_current_settings().api.url or None


@contextmanager
def prefect_session(*, scheduling: bool = False) -> Iterator[None]:
    """Make a server available to the flows called inside.

    Their logs go to the server alone, and the caller reports what it needs to. With `scheduling`
    the console is the log, and a temporary server also turns schedules into runs.
    """
    import httpx

    with ExitStack() as stack:
        if not scheduling:
            stack.enter_context(_quiet_console())
        if url := configured_server():
            _check_server(url)
        else:
            url = stack.enter_context(_temporary_server(scheduling))
        try:
            yield
        except httpx.HTTPError as error:
            raise ClusterError(
                f"The Prefect server at {redact(url)} failed ({type(error).__name__}). "
                "Once it is back, the same command carries on."
            ) from None


@contextmanager
def _quiet_console() -> Iterator[None]:
    from prefect.logging.configuration import setup_logging
    from prefect.logging.handlers import PrefectConsoleHandler

    def refuse(record: logging.LogRecord) -> bool:
        return False

    setup_logging()  # Its handler on the root logger would print Dask's records too.
    with ExitStack() as stack:
        for handler in logging.root.handlers:
            if isinstance(handler, PrefectConsoleHandler):
                handler.addFilter(refuse)
                stack.callback(handler.removeFilter, refuse)
        yield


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
def _temporary_server(scheduling: bool) -> Iterator[str]:
    from prefect import settings
    from prefect.events.worker import EventsWorker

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
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/api"
        client: dict[Any, object] = {
            settings.PREFECT_API_URL: url,
            settings.PREFECT_API_AUTH_STRING: password,
            settings.PREFECT_API_REQUEST_TIMEOUT: 300,  # The first request waits for start-up.
            settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        }
        with settings.temporary_settings(client):
            try:
                yield url
            finally:
                EventsWorker.drain_all()  # It would keep calling a server that has gone.
