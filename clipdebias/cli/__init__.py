"""The command line: arguments in, one call out. Each command imports what it needs."""

import sys
import warnings

from clipdebias.cli.bench import bench
from clipdebias.cli.commands import app

app.add_typer(bench, name="bench")


def main() -> None:
    """Run a command, and report bad input in one sentence."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", category=FutureWarning)  # other libraries', to each other
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"Error: {error}")
