"""The `preset` command."""

from dataclasses import asdict, dataclass
from typing import Any

from ...pipeline.base.settings import build, merge
from ...pipeline.features.settings import FeatureSettings
from ..config.preset_files import as_toml, preset_names, preset_values
from ..config.settings import Config


@dataclass(frozen=True)
class PresetList:
    presets: list[str]
    forms: list[str]

    def describe(self) -> str:
        return f"Presets: {', '.join(self.presets)}\nForms, to add as in model1-short: {', '.join(self.forms)}"


@dataclass(frozen=True)
class PresetSettings:
    config: Config

    def as_json(self) -> dict[str, Any]:
        return asdict(self.config)

    def describe(self) -> str:
        return as_toml(asdict(self.config)).strip()


def preset_list() -> PresetList:
    return PresetList(*preset_names())


def preset_settings(name: str) -> PresetSettings:
    values = preset_values(name)
    task = build(FeatureSettings, values.get("features", {}), origin=name).task
    return PresetSettings(build(Config, merge({"text": asdict(task.text)}, values), origin=name))
