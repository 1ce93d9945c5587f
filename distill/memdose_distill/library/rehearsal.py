"""A throwaway copy of a library, so that a dry run can do the real work and keep none of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from memdose_distill.library.database import FILE
from memdose_distill.library.store import Store


@contextmanager
def rehearsal(folder: Path, create: bool) -> Iterator[Store]:
    with (
        TemporaryDirectory(prefix="memdose-dry-run-") as scratch,
        Store.open(scratch, create=True) as copy,
    ):
        if not create or folder.is_file() or (folder / FILE).exists():
            with Store.open(folder) as original:
                original.database.copy_to(copy.database)
        yield copy
