"""A run's folder, and finding the model that a user names."""

import io
import os
import pickle
import re
import zipfile
from collections import OrderedDict
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ...pipeline.base.content_keys import key_of_file
from ...pipeline.base.errors import AacpipeError, DamagedArtifact, suggestion
from ...pipeline.base.records import read_record, write_record
from ...pipeline.store import upgrade
from ...pipeline.store.artifacts import Artifacts
from ..config.settings import Config
from .record import RunRecord, stored_config

MODEL_FILE = "model.pt"
EXPORT_FILE = "config.json"
EXPORT_WEIGHTS = "model.safetensors"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.absolute().name
        self.model_file = folder / MODEL_FILE
        self.resume_file = folder / "resume.pt"
        self.metrics_file = folder / "metrics.jsonl"
        self.record_file = folder / "run.json"

    @classmethod
    def named(cls, artifacts: Artifacts, name: str) -> "Run":
        if not re.fullmatch(r"\w[\w.+=,@ -]{0,99}", name):
            raise AacpipeError(f"'{name}' can't name a run. Use up to 100 letters, digits, '-', '_' and '.'.")
        return cls(artifacts.runs / name)

    @property
    def old_number(self) -> int:
        """The N of NAME.old-N, or 0 for a run that has not been set aside."""
        match = re.search(r"\.old-(\d+)$", self.name)
        return int(match[1]) if match else 0

    def read(self) -> RunRecord | None:
        """Return the run's record, from the resume file if run.json is damaged or gone."""
        if record := self.intact_record():
            return record
        stored = _plain_values(self.resume_file).get("record")
        return RunRecord.of(stored, self.resume_file) if stored else None

    def intact_record(self) -> RunRecord | None:
        """Return the record in run.json, unless that is damaged or gone."""
        with suppress(DamagedArtifact):
            stored = read_record(self.record_file) or {}  # whose refusal of a newer format must reach the user
            with suppress(AacpipeError, KeyError, TypeError, AttributeError):
                if upgrade.run_record_holds(stored, partial(_plain_values, self.resume_file)):
                    return RunRecord.of(stored, self.record_file)
        return None

    @property
    def config(self) -> Config | None:
        """The run's settings, which a resume file holds even if it has no record."""
        if record := self.read():
            return record.config
        stored = _plain_values(self.resume_file).get("config")
        return stored_config(stored, self.resume_file) if stored else None

    def write(self, record: RunRecord) -> None:
        write_record(self.record_file, asdict(record), checksum=True)

    def has_model_of(self, record: RunRecord) -> bool:
        return bool(record.model_key) and key_of_file(self.model_file) == record.model_key

    def can_go_on(self, record: RunRecord) -> bool:
        return self.resume_file.exists() or record.is_by_example or (record.finished and self.has_model_of(record))

    @property
    def has_learned(self) -> bool:
        return self.resume_file.exists() or self.model_file.exists()

    def set_aside(self) -> "Run":
        """Rename the folder. The caller holds the run's lock."""
        number = 1 + max((run.old_number for run in self.earlier_runs()), default=0)
        return Run(self.folder.rename(self.folder.with_name(f"{self.name}.old-{number}")))

    def earlier_runs(self) -> list["Run"]:
        """Return the runs that were set aside under this name, the latest first."""
        candidates = map(Run, self.folder.parent.glob(f"{self.name}.old-*"))
        runs = (run for run in candidates if run.name == f"{self.name}.old-{run.old_number}")
        return sorted(runs, key=lambda run: -run.old_number)


def all_runs(artifacts: Artifacts) -> list[Run]:
    runs = map(Run, sorted(artifacts.runs.glob("*")))
    return [run for run in runs if run.record_file.exists() or run.resume_file.exists()]


def is_intact_checkpoint(file: Path | BinaryIO) -> bool:
    """Verify a checkpoint's checksums, which torch itself ignores."""
    with suppress(Exception), zipfile.ZipFile(file) as archive:  # damage raises whatever the parser does
        return not archive.testzip()
    return False


class _WithoutTensors(pickle.Unpickler):
    """Unpickles only plain values. It looks up no name in the file, so it can't run code."""

    def find_class(self, module: str, name: str) -> Any:
        return OrderedDict if name == "OrderedDict" else lambda *_: None

    def persistent_load(self, storage: Any) -> None:
        return None


def _plain_values(checkpoint: Path) -> dict[str, Any]:
    """Read all but the tensors of a checkpoint without torch, or nothing if it is damaged or gone."""
    with suppress(Exception), zipfile.ZipFile(checkpoint) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        return dict(_WithoutTensors(io.BytesIO(archive.read(name))).load())
    return {}


def name_of_model(path: Path) -> str:
    """Return the name of the run or export that a model file belongs to, or else the file's own."""
    return path.absolute().parent.name if path.name in (MODEL_FILE, EXPORT_FILE) else path.name.removesuffix(".pt")


def find_model_file(artifacts: Artifacts, run: str | os.PathLike[str]) -> Path:
    """Return the model file for a run's name, its folder or that file itself, or the manifest for an export."""
    places = [artifacts.runs / run, Path(run), artifacts.exports / run]
    for place in places:
        for path in (place / MODEL_FILE, place / EXPORT_FILE, place):
            if path.is_file():
                return path
    if any(Run(place).record_file.exists() for place in places):
        command = artifacts.command("train", "--name", Path(run).name)
        raise AacpipeError(f"The run '{run}' has no model file: it stopped early, or the file is gone. Run {command}.")
    names = [known.name for known in all_runs(artifacts)]
    way_out = suggestion(str(run), names) if names else f"Train one with {artifacts.command('run', 'DATASET')}."
    raise AacpipeError(
        f"There is no run '{run}', neither in {artifacts.runs} nor as a path. {way_out}{artifacts.hint_if_unused()}"
    )
