"""An export's config.json."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import DamagedArtifact
from ...pipeline.base.paths import shortened
from ...pipeline.base.records import read_record, write_record
from ...pipeline.base.settings import fingerprint
from ..config.settings import Config
from .record import stored_config
from .run import EXPORT_FILE, name_of_model


@dataclass(frozen=True)
class Member:
    """One model of an export."""

    name: str
    config: Config
    extractor_version: int
    clip_seconds: float | None
    training: dict[str, Any]  # for the model card: what it learned from, as far as that is known

    def config_in(self, folder: Path) -> Config:
        """Return the config, with the export's own copy of any encoder in place of the original."""
        return replace(self.config, features=self.config.features.in_export(folder))


@dataclass(frozen=True)
class Manifest:
    members: list[Member]
    scores: list[dict[str, Any]]  # for the model card
    files: dict[str, str]  # the content key of every other file, by its path in the folder

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / EXPORT_FILE
        try:
            stored = read_record(path) or {}
            for member in stored["members"]:
                member["config"] = stored_config(member["config"], path)
            return cls([Member(**member) for member in stored["members"]], stored["scores"], stored["files"])
        except (DamagedArtifact, KeyError, TypeError, AttributeError) as error:
            raise DamagedArtifact(f"{folder} is damaged, or is not the work of `aacpipe export`.") from error

    def write(self, folder: Path) -> None:
        write_record(folder / EXPORT_FILE, asdict(self) | {"fingerprint": fingerprint(asdict(self))})

    @staticmethod
    def is_edited(folder: Path) -> bool:
        stored = read_record(folder / EXPORT_FILE) or {}
        return stored.pop("fingerprint", None) != fingerprint(stored)


def without_paths(config: Config) -> Config:
    """Return a config that can be shared, as it tells nothing of where files lie on this machine."""
    features, init = config.features.without_paths(), config.training.init
    training = replace(config.training, init=init and name_of_model(Path(init)))
    weights = [entry.rpartition("=") for entry in config.data.weights]
    names = shortened(name for name, _, _ in weights)
    data = replace(config.data, weights=tuple(f"{names[name]}={number}" for name, _, number in weights))
    return replace(config, features=features, data=data, training=training)
