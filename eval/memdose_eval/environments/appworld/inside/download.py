"""Download the official data into `APPWORLD_ROOT`, and exit with one line if that fails."""

import os
import sys
from functools import partial
from pathlib import Path


def main() -> None:
    from appworld import download

    # AppWorld sets no timeout, and only prints the status of a refused request.
    download.requests.get = partial(download.requests.get, timeout=60)
    try:
        download.download_data()
    except OSError as failure:
        sys.exit(f"{type(failure).__name__} for {download.S3_BASE_URL}")
    if not Path(os.environ["APPWORLD_ROOT"], "data", "datasets").is_dir():
        sys.exit(1)


if __name__ == "__main__":
    main()
