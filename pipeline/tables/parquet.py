"""Tables in Parquet, which needs the extra `parquet`."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..base.errors import AacpipeError, first_line
from .json_records import tabulate
from .table import Table

log = logging.getLogger(__name__)

_UNITS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(path: Path) -> Table:
    """Columns of bytes, such as audio that a table carries inside, are never loaded."""
    if not find_spec("pyarrow"):
        raise AacpipeError(
            f"{path} is Parquet, which needs pyarrow. Run `pip install pyarrow`, or add the extra parquet."
        )
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        columns = [
            each for each in file.schema if each.physical_type != "BYTE_ARRAY" or each.logical_type.type != "NONE"
        ]
        table = file.read(columns=[each.path for each in columns])
        records = pyarrow.table(list(map(_with_plain_times, table.columns)), table.column_names).to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError, RecursionError) as error:
        raise AacpipeError(f"{path} is not a readable Parquet file ({first_line(error)}).") from error
    if len(columns) < len(file.schema):
        log.warning("%s carries files inside it, which are not read. Save the audio as files beside it.", path)
    return tabulate(path, enumerate(records, 1), "row")


def _with_plain_times(column: Any) -> Any:
    """Turn durations into seconds, and other times into text. Python's own have no nanoseconds, and few years."""
    import pyarrow.compute

    if pyarrow.types.is_duration(column.type):
        counts = column.cast("int64").cast("float64", safe=False)
        return pyarrow.compute.divide(counts, _UNITS_A_SECOND[column.type.unit])
    # Zones are dropped first, since this machine may not know them.
    in_utc = column.cast(
        _retyped(column.type, lambda kind: pyarrow.timestamp(kind.unit) if hasattr(kind, "tz") else kind)
    )
    return in_utc.cast(_retyped(column.type, lambda _: pyarrow.string()))


def _retyped(kind: Any, for_time: Callable[[Any], Any]) -> Any:
    """Return that type with another in place of each type of time, however deeply it is nested."""
    import pyarrow

    fields = [
        (field := kind.field(place)).with_type(_retyped(field.type, for_time)) for place in range(kind.num_fields)
    ]
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct(fields)
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(*fields[0].type)
    if fields and fields[0] != kind.field(0):
        return pyarrow.large_list(fields[0])
    return for_time(kind) if pyarrow.types.is_temporal(kind) else kind
