"""Tables in Parquet, which needs the extra `parquet`."""

import logging
from importlib.util import find_spec
from pathlib import Path

from ..base.errors import AacpipeError, first_line
from .json_records import tabulate
from .table import Table

log = logging.getLogger(__name__)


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
        records = file.read(columns=[each.path for each in columns]).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise AacpipeError(f"{path} is not a readable Parquet file ({first_line(error)}).") from error
    if len(columns) < len(file.schema):
        log.warning("%s carries files inside it, which are not read. Save the audio as files beside it.", path)
    return tabulate(path, enumerate(records, 1), "row")
