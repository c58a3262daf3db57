"""A temporary Prefect server, run as a child process by `session`.

It prints its port and lives until its standard input closes, so it cannot outlast its parent,
however that ends. Prefect's own temporary server would, and would write to the user's database.
"""

import gc
import os
import shutil
import socket
import sys
import tempfile
import threading


def main(scheduling: bool) -> None:
    home = tempfile.mkdtemp(prefix="alignflow-prefect-")
    threading.Thread(target=_end_with_parent, args=[home]).start()
    os.chdir(home)  # Away from any .env or prefect.toml.
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
    )
    gc.set_threshold(200_000)  # Start-up makes many objects and little garbage.

    # Requests queue on the listening socket until the server is ready for them.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)

        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=not scheduling)
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def _end_with_parent(home: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(scheduling="--scheduling" in sys.argv)
