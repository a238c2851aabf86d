"""Which cached vectors are still right, after a change in how an input is embedded.

A revision is part of every cache key. Raise a kind's when the same input should embed anew.
"""

from clipdebias.encoding.checkpoint import Checkpoint

PICTURE_KINDS = ("image", "parts")


def revision(kind: str, checkpoint: Checkpoint) -> int:
    # At 1: pictures were read as `decoding.looks_as_at_revision_1` tells, and the raw text of a
    # model that also writes captions had unit length.
    if kind == "raw text":
        return 2 if "multimodal_cfg" in checkpoint.config else 1
    if kind == "calibration":  # it must fit the layers that are rounded
        return 4
    return 2 if kind in PICTURE_KINDS else 1


def inherits(checkpoint: Checkpoint, precision: str) -> bool:
    """Whether a picture that looks as it did at revision 1 keeps its vector from then.

    A ViT's "auto" missed its bound on CPUs with bfloat16, and an entry does not say where it
    was made.
    """
    return not (checkpoint.family == "vit" and precision == "auto")
