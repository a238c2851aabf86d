"""One error for all the files that cannot be read, so that the user mends them in one go."""

from collections.abc import Collection
from itertools import islice

from clipdebias.encoding.sources import BadImageError

_MOST_NAMED = 100


def require_readable(reasons: Collection[str], skip_bad: bool = False) -> None:
    """Raise if there are any `reasons`, such as the values of `try_images(...).missing`."""
    if skip_bad or not reasons:
        return
    if len(reasons) == 1:
        raise BadImageError(f"{next(iter(reasons))}; mend it, or give --skip-bad")
    lines = list(islice(reasons, _MOST_NAMED))
    if len(reasons) > _MOST_NAMED:
        lines.append(f"and {len(reasons) - _MOST_NAMED:,} more")
    heading = f"{len(reasons):,} images cannot be read; mend them, or give --skip-bad:"
    raise BadImageError("\n  ".join([heading, *lines]))
