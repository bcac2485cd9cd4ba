"""The `search` command, which prints its hits or writes them as a table."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ...pipeline.base.errors import AacpipeError
from ...pipeline.base.outputs import Output
from ...pipeline.base.paths import exists
from ...pipeline.base.records import Result
from ...pipeline.base.wording import counted
from ...pipeline.tables.formats import as_csv
from ...pipeline.tables.table import escaped
from ..listening.model import Model
from ..listening.search import search
from .caption_formats import clock, with_clock_times


def search_files(
    model: Model, arguments: Sequence[str], like: Sequence[str], top: int, output: Output | None, jobs: int | None
) -> Result:
    """Search by `arguments`, which are a query and paths. With examples to be `like`, the query may be left out."""
    has_query = not like or (len(arguments) > 1 and not exists(arguments[0]))
    query, paths = (arguments[0], arguments[1:]) if has_query else ("", arguments)
    if not paths:
        raise AacpipeError('Give a query and the recordings to search, as in `search "a dog barks" library/`.')
    if absent := next((path for path in paths if not exists(path)), None):
        raise AacpipeError(
            f"There is no file or folder '{absent}'. Give one query, in quotes, and then the recordings."
        )
    found = search(model, model.artifacts, query, list(map(Path, paths)), top=top, like=like, jobs=jobs)
    if not output or (found.failed and not found.hits):  # which must not replace an earlier result
        lines = ((hit.name, clock(hit.start, "."), clock(hit.end, "."), f"{hit.score:.3f}") for hit in found.hits)
        return Result(asdict(found), "\n".join("\t".join(map(escaped, line)) for line in lines))
    if output.path.suffix.lower() == ".json":
        output.write(json.dumps(asdict(found)).encode() + b"\n")
    else:
        rows = [[hit.name, hit.start, hit.end, hit.score] for hit in found.hits]
        output.write(as_csv(*with_clock_times(["file_name", "start", "end", "score"], rows), name=output.path))
    return Result(asdict(found), f"Wrote {counted(len(found.hits), 'hit')} to {output.path}.")
