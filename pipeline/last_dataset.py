"""The dataset that an artifacts folder was last used with, so that later commands need not be told again."""

from dataclasses import asdict
from pathlib import Path

from .base.errors import AacpipeError
from .base.settings import build, fingerprint
from .corpora.columns import TableOptions
from .corpora.corpus import ClipId
from .corpora.folders import absolute
from .corpora.layouts import Dataset, read_dataset
from .store.artifacts import Artifacts


class DatasetChoice:
    """A dataset as the user named it. What they leave out is taken from the last time."""

    def __init__(self, artifacts: Artifacts, path: Path | None = None, options: TableOptions | None = None) -> None:
        last = artifacts.last_used().get("dataset")
        if path is None:
            if last is None:
                raise AacpipeError(f"Name a dataset: none has been used with {artifacts.root} yet.")
            path = Path(last["path"])
        if options is None and last and Path(last["path"]) == absolute(path):
            options = build(TableOptions, last["options"], origin=str(artifacts.root))
        self.artifacts, self.path, self.options = artifacts, path, options or TableOptions()
        self._dataset: Dataset | None = None

    def read(self) -> Dataset:
        """Once, so that all stages of a command see the same."""
        self._dataset = self._dataset or read_dataset(self.path, self.options)
        return self._dataset

    def remember(self, dataset: Dataset) -> None:
        given = {key: value for key, value in asdict(self.options).items() if value}
        options = {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}
        clips = clips_fingerprint([(item.split, item.name) for item in dataset.items])
        self.artifacts.remember(
            dataset={"path": str(dataset.path), "options": options, "clips": clips, "task": dataset.task.name}
        )


def clips_fingerprint(clips: list[ClipId]) -> str:
    return fingerprint(sorted(clips))
