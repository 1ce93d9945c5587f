"""Where downloads and built environments are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_dir(name: str) -> Path:
    """A folder under `MEMDOSE_CACHE`, or under the user's cache folder. It may not exist yet."""
    root = os.environ.get("MEMDOSE_CACHE")
    return (Path(root).expanduser().resolve() if root else user_cache_path("memdose")) / name
