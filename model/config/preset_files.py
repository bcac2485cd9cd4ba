"""Presets and config files. A preset's name may end in forms, each laid over it: `model4-single-short`."""

import json
import re
import tomllib
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.settings import check_keys, merge
from .settings import Config

DEFAULT_PRESET = "model1"

_PRESETS = Path(__file__).parent / "presets"
_FORMS = _PRESETS / "forms"


def preset_values(name: str) -> dict[str, Any]:
    presets, forms = _names(_PRESETS), _names(_FORMS)
    # The paper writes "Model1single", so the hyphens and the case are optional.
    match = re.fullmatch(rf"({'|'.join(presets)})((?:[-_]?(?:{'|'.join(forms)}))*)", name.lower())
    if not match:
        known = presets + [f"{preset}-{form}" for preset, form in product(presets, forms)]
        raise AacpipeError(f"There is no preset '{name}'. {suggestion(name, known)}")
    values = file_values(_PRESETS / f"{match[1]}.toml")
    for form in re.findall("|".join(forms), match[2]):
        values = merge(values, file_values(_FORMS / f"{form}.toml"))
    return values


def fine_tuning_values(start: Config) -> dict[str, Any]:
    """The settings of the model to start from, on a schedule for a small dataset. Its data is no longer meant."""
    kept = {section: values for section, values in asdict(start).items() if section not in ("text", "data")}
    return merge(kept, file_values(_FORMS / "tuned.toml"))


def file_values(path: Path) -> dict[str, Any]:
    """Read a TOML file of settings, laid over the preset that its `extends` names, if any."""
    values = read_toml(path)
    base = values.pop("extends", None)
    check_keys(Config, values, origin=str(path))
    return merge(preset_values(str(base)), values) if base else values


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise AacpipeError(f"{path} is not valid TOML: {error}.") from error


def as_config_file(config: Config, preset: str) -> str:
    """TOML that extends `preset` by whatever it takes to give `config`."""
    usual = merge(asdict(Config()) | {"text": asdict(config.task.text)}, preset_values(preset))
    lines = [f"extends = {json.dumps(preset)}"]
    for section, values in asdict(config).items():
        if changed := {key: value for key, value in values.items() if value != usual[section][key]}:
            lines += ["", f"[{section}]", *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in changed.items())]
    return "\n".join(lines) + "\n"


def _names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))
