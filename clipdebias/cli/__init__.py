"""The command line: arguments in, one call out. Each command imports what it needs."""

import re
import sys
import warnings

from clipdebias.cli.bench import bench
from clipdebias.cli.commands import app

# How torch, faiss and Python's threads say it, having no type of error for it.
_NO_MEMORY = re.compile(
    "out of memory|allocate memory|not enough memory|bad_alloc|start new thread"
)

app.add_typer(bench, name="bench")


def main() -> None:
    """Run a command, and report bad input in one sentence."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", category=FutureWarning)  # other libraries', to each other
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
            raise
        sys.exit("Error: there is not enough memory; close other programs, or give less at a time")
