"""A run's metrics, one JSON object a line, for `tail -f` and for plots."""

import json
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...pipeline.base.atomic import publish

log = logging.getLogger(__name__)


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


class TensorBoardLog:
    """A copy for TensorBoard, where that is installed. Its failure never stops a training.

    The events are written directly: torch's SummaryWriter starts a thread, which ends in a traceback on a full disk.
    """

    def __init__(self, folder: Path, resumed_step: int) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}" if find_spec("tensorboard") else None
        self._write(file_version="brain.Event:2")
        self._write(step=resumed_step + 1, session_log={"status": "START"})  # forget the steps after the checkpoint

    def add(self, entry: Mapping[str, Any]) -> None:
        values = [{"tag": _tag(name), "simple_value": value} for name, value in entry.items() if name != "step"]
        self._write(step=entry["step"], summary={"value": values})

    def _write(self, **event: Any) -> None:
        if not self._path:
            return
        try:
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.record_writer import RecordWriter

            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())
        except Exception as error:  # also whatever a mismatch between TensorBoard and protobuf raises on import
            log.warning("The TensorBoard log is left off: %s", error)
            self._path = None


def _tag(name: str) -> str:
    return name.replace("_", "/", 1) if name.startswith("validation_") else f"training/{name}"


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Lines that a kill has cut short, or that are otherwise damaged, are left out."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, TypeError, KeyError):
            if type((entry := json.loads(line))["step"]) is int:
                entries.append(entry)
    return entries


def _lines(entries: Iterable[Mapping[str, Any]]) -> bytes:
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()
