"""What downloads from the Hugging Face hub need first."""

_DAY = 86_400


def bound_hub_timeout() -> None:
    """Past 24 days, which some set to mean "never", httpcore2 fails each new connection."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
