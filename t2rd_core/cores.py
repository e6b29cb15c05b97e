"""How many cores to spread work over."""

import joblib


def usable_cores(limit: int = 0) -> int:
    """Those that affinity and a container's quota leave this process, up to any `limit`."""
    cores = joblib.cpu_count()
    return min(cores, limit or cores)
