"""The rows of a Parquet file, as the JSON records that they were before they were packed."""

import json
from collections.abc import Iterator
from typing import IO, Any

from memdose_distill.readers.records import Record
from memdose_distill.readers.sources import BadFile

_ROWS_AT_ONCE = 64


def parquet_records(file: IO[bytes]) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        for number, row in enumerate(rows, 1):
            text = json.dumps(row, default=str)
            yield Record(f"row {number}", json.loads(text, object_hook=_unpadded), array=1)
    except (pyarrow.ArrowException, ValueError, OverflowError) as failure:
        raise BadFile(f"the Parquet data is damaged or cut off ({failure})") from None


def _unpadded(fields: dict[str, Any]) -> dict[str, Any]:
    """Every item of a column has the fields of all, with nulls for those that it lacked."""
    return {key: value for key, value in fields.items() if value is not None}
