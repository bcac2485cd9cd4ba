"""Presets and config files. A preset's name may end in forms, each laid over it: `model4-single-short`."""

import json
import logging
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.settings import build, check_keys, flatten, merge, nested
from ...pipeline.features.kinds import features_from
from .settings import Config

log = logging.getLogger(__name__)

DEFAULT_PRESET = "model1"

_PRESETS = Path(__file__).parent / "presets"
_FORMS = _PRESETS / "forms"
_EARLIER = _PRESETS / "earlier"
_ABOVE_EPOCHS = ("steps", "fewest_steps")


def preset_names() -> tuple[list[str], list[str]]:
    """Those of the presets, and those of the forms."""
    presets, forms = (sorted(path.stem for path in folder.glob("*.toml")) for folder in (_PRESETS, _FORMS))
    return presets, forms


def editions() -> list[str]:
    """Those of earlier releases in which some preset differs, the latest first."""
    return sorted((path.name for path in _EARLIER.iterdir()), reverse=True)


def preset_values(name: str, edition: str = "") -> dict[str, Any]:
    presets, forms = preset_names()
    # The paper writes "Model1single", so the hyphens and the case are optional.
    match = re.fullmatch(rf"({'|'.join(presets)})((?:[-_]?(?:{'|'.join(forms)}))*)", name.lower())
    if not match:
        known = presets + [f"{preset}-{form}" for preset, form in product(presets, forms)]
        raise AacpipeError(f"There is no preset '{name}'. {suggestion(name, known)}")
    values = file_values(_PRESETS / f"{match[1]}.toml", edition=edition)
    if edition and (earlier := _EARLIER / edition / f"{match[1]}.toml").exists():
        values = merge(values, read_toml(earlier))
    for form in re.findall("|".join(forms), match[2]):
        values = merge(values, file_values(_FORMS / f"{form}.toml"))
    return values


def fine_tuning_values(start: Config) -> dict[str, Any]:
    """The settings of the model to start from, on a schedule for a small dataset. Its data is no longer meant."""
    kept = {section: values for section, values in asdict(start).items() if section not in ("text", "data")}
    return merge(kept, file_values(_FORMS / "tuned.toml"))


def file_values(
    path: Path, adjust: Callable[[dict[str, Any]], dict[str, Any]] = dict, edition: str = ""
) -> dict[str, Any]:
    """Read a TOML file of settings, laid over the preset that its `extends` names, if any."""
    values = read_toml(path)
    base = values.pop("extends", None)
    check_keys(Config, values, origin=str(path))
    return merge(preset_values(str(base), edition) if base else {}, adjust(values))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AacpipeError(f"{path} is not valid TOML: {error}.") from error


def as_config_file(config: Config, preset: str) -> str:
    """TOML that extends `preset` by whatever it takes to give `config`."""
    usual = merge(asdict(Config()) | {"text": asdict(config.task.text)}, preset_values(preset))
    changed = {key: value for key, value in flatten(asdict(config)).items() if value != flatten(usual)[key]}
    if "training.epochs" in changed:  # which would otherwise switch these off
        changed |= {f"training.{key}": value for key in _ABOVE_EPOCHS if (value := getattr(config.training, key))}
    return f"extends = {json.dumps(preset)}\n{as_toml(nested(changed))}"


def as_toml(sections: Mapping[str, Mapping[str, Any]]) -> str:
    lines = []
    for section, values in sections.items():
        lines += ["", f"[{section}]", *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in values.items())]
    return "".join(f"{line}\n" for line in lines)


def honouring_epochs(values: Mapping[str, Any], begun: Config | None = None) -> dict[str, Any]:
    """A user who sets the epochs means them, whatever steps the preset asks for. A run that has `begun` keeps its."""
    if "epochs" not in (training := values.get("training", {})):
        return dict(values)
    is_resumed = begun and begun.training.epochs == training["epochs"]
    above = {key: getattr(begun.training, key) if begun and is_resumed else 0 for key in _ABOVE_EPOCHS}
    values = merge({"training": above}, values)
    if overriding := [key for key in _ABOVE_EPOCHS if values["training"][key]]:
        log.warning("training.%s is set too, and may override training.epochs.", overriding[0])
    return values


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
    task = features_from(values.get("features", {}), name).task
    return PresetSettings(build(Config, merge({"text": asdict(task.text)}, values), origin=name))
