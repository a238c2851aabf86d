"""95% confidence intervals."""

import numpy as np

Z_95 = 1.959963984540054


def wilson(right: np.ndarray | int, count: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for a share. It is NaN where the count is 0."""
    count = np.where(count > 0, count, np.nan)
    share = right / count
    centre = right + Z_95**2 / 2
    reach = Z_95 * np.sqrt(right * (1 - share) + Z_95**2 / 4)
    low, high = ((centre + sign * reach) / (count + Z_95**2) for sign in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)


def weighted_shares(
    right: np.ndarray, count: np.ndarray, weights: np.ndarray
) -> tuple[float, float, float]:
    """A weighted sum of independent shares, and its interval by Price and Bonett's method."""
    padding = 2 / len(count)  # pretended successes and failures, which keep small counts honest
    padded = (right + padding) / (count + 2 * padding)
    reach = Z_95 * np.sqrt(weights**2 @ (padded * (1 - padded) / (count + 2 * padding)))
    value, centre = float(weights @ (right / count)), weights @ padded
    return value, min(value, float(centre - reach)), max(value, float(centre + reach))
