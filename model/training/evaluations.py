"""A run's saved evaluations. This module is light, so `status` can import it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...pipeline.freshness import Freshness
from ...pipeline.store.content_keys import key_of_file
from ...pipeline.store.records import read_record, write_record
from .runs import Inputs, Run, RunRecord


@dataclass(frozen=True)
class SavedEvaluation:
    split: str
    model: str  # the content key of the model file
    inputs: Inputs
    summary: dict[str, Any]  # as `evaluate --json` prints it
    description: str  # as `evaluate` prints it
    dataset: str = ""  # its name; format 1 has none
    bias: str = ""  # what `evaluate` warned of; formats 1 and 2 have none

    def staleness(self, run: Run, record: RunRecord, freshness: Freshness) -> str:
        if self.model != key_of_file(run.model_file):
            return "the model changed"
        return record.staleness(freshness, self.inputs)

    def write(self, run: Run) -> None:
        write_record(predictions_file(run, self.split).with_suffix(".json"), asdict(self))


def predictions_file(run: Run, split: str) -> Path:
    return run.folder / "evaluations" / f"{quote(split, safe='')}.csv"


def saved_evaluations(run: Run) -> list[SavedEvaluation]:
    records = filter(None, map(read_record, sorted(run.folder.glob("evaluations/*.json"))))
    return [SavedEvaluation(inputs=Inputs(**record.pop("inputs")), **record) for record in records]
