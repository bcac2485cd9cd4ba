"""A run's metrics, one JSON object a line, for `tail -f` and for plots."""

import json
import logging
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...pipeline.base.atomic import publish

log = logging.getLogger(__name__)


class MetricsLog:
    """Writes a run's metrics as one JSON object a line, and a copy for TensorBoard if that is installed."""

    def __init__(self, path: Path, tensorboard_folder: Path, resumed_step: int) -> None:
        """Forget the steps after the checkpoint, which are about to be taken again."""
        self._path = path
        self._events_file: Path | None = tensorboard_folder / f"events.out.tfevents.{time.time_ns()}"
        kept = (entry for entry in read_metrics(path) if entry["step"] <= resumed_step)
        publish(path, "".join(json.dumps(entry) + "\n" for entry in kept).encode())
        self._add_event(file_version="brain.Event:2")
        self._add_event(step=resumed_step + 1, session_log={"status": "START"})

    def add(self, entry: Mapping[str, Any]) -> None:
        with self._path.open("a", newline="") as file:
            print(json.dumps(entry), file=file)
        values = [{"tag": _tag(name), "simple_value": value} for name, value in entry.items() if name != "step"]
        self._add_event(step=entry["step"], summary={"value": values})

    def _add_event(self, **event: Any) -> None:
        """Write a TensorBoard event. torch's SummaryWriter uses a thread, which ends in a traceback on a full disk."""
        if not self._events_file:
            return
        try:
            import tensorboard.compat.proto.event_pb2 as events
            from tensorboard.summary.writer.record_writer import RecordWriter

            self._events_file.parent.mkdir(exist_ok=True)
            with self._events_file.open("ab") as file:
                RecordWriter(file).write(events.Event(wall_time=time.time(), **event).SerializeToString())
        except Exception as error:  # a mismatch of TensorBoard and protobuf may raise anything, and must not end a run
            self._events_file = None
            if sys.modules.get("tensorboard"):  # its absence is no fault
                log.warning("The TensorBoard log is left off: %s", error)


def _tag(name: str) -> str:
    return name.replace("_", "/", 1) if name.startswith("validation_") else f"training/{name}"


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Return the entries of a metrics file, without lines that are cut short or otherwise damaged."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, TypeError, KeyError):
            entry = json.loads(line)
            if type(entry["step"]) is int:
                entries.append(entry)
    return entries
