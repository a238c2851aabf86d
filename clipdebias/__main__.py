"""The command line as a process of its own."""

import atexit
import os
import sys
from contextlib import suppress

from clipdebias.cli import main


def run() -> None:
    """Run a command, and spare the user the second that Python takes to dismantle torch."""
    status: int | None = None

    @atexit.register  # before any library's, and so run after them all
    def leave() -> None:
        if status is not None:
            with suppress(OSError):  # Python itself then reports it
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    try:
        main()
    except SystemExit as stop:
        status = 1 if isinstance(stop.code, str) else stop.code or 0
        raise


if __name__ == "__main__":
    run()
