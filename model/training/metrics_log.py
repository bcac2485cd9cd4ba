"""A run's metrics, one JSON object a line, for `tail -f` and for plots."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...pipeline.store.atomic import publish
from .tensorboard_log import TensorBoardLog


class MetricsLog:
    def __init__(self, path: Path, tensorboard_folder: Path, resumed_step: int) -> None:
        """Forget the steps after the checkpoint, which are about to be taken again."""
        self._path = path
        publish(path, _lines(entry for entry in read_metrics(path) if entry["step"] <= resumed_step))
        self._tensorboard = TensorBoardLog(tensorboard_folder, resumed_step)

    def add(self, entry: Mapping[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(_lines([entry]))
        self._tensorboard.add(entry)


def read_metrics(path: Path) -> list[dict[str, Any]]:
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError):  # a kill can cut the last line short
            entries.append(json.loads(line))
    return entries


def _lines(entries: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
