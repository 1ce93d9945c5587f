"""One lock for what is loaded on first use, which a fork waits for.

A child has only the thread that forked. A lock that another thread held, or a module that it was
importing, would stay that way in the child for ever.
"""

import os
import threading

LOADING = threading.RLock()

if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(
        before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release
    )
