"""The `search` command: a phrase and recordings in, the best moments out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...pipeline.tables.table import escaped
from ..listening.model import Model
from ..listening.search import Found, search
from .caption_formats import clock


@dataclass(frozen=True)
class SearchResult:
    found: Found

    def as_json(self) -> dict[str, Any]:
        return asdict(self.found)

    def describe(self) -> str:
        rows = ((hit.name, clock(hit.start, "."), clock(hit.end, "."), f"{hit.score:.3f}") for hit in self.found.hits)
        return "\n".join("\t".join(map(escaped, row)) for row in rows)


def search_files(model: Model, query: str, audio: Sequence[Path], *, top: int, jobs: int | None) -> SearchResult:
    return SearchResult(search(model, model.artifacts, query, audio, top=top, jobs=jobs))
