"""Presets and config files. A preset's name may end in forms, each laid over it: `model4-single-short`."""

import logging
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from ...pipeline.base.errors import AacpipeError, suggestion
from ...pipeline.base.records import Result
from ...pipeline.base.settings import build, check_keys, flatten, merge, nested
from ...pipeline.features.kinds import features_from
from .settings import Config

log = logging.getLogger(__name__)

DEFAULT_PRESET, TUNED_FORM = "model1", "tuned"

_PRESETS = Path(__file__).parent / "presets"
_FORMS = _PRESETS / "forms"
_ABOVE_EPOCHS = ("steps", "fewest_steps")


def preset_names() -> tuple[list[str], list[str]]:
    """Return the names of the presets, and those of the forms."""
    presets, forms = (sorted(path.stem for path in folder.glob("*.toml")) for folder in (_PRESETS, _FORMS))
    return presets, forms


def full_name(name: str) -> str:
    """Spell a preset with its forms in the usual way. The paper writes "Model1single" for model1-single."""
    return "-".join(path.stem for path in _files_of(name))


def preset_values(*names: str) -> dict[str, Any]:
    """Return the settings of some presets, each laid over the one before."""
    values: dict[str, Any] = {}
    for path in (path for name in names for path in _files_of(name)):
        extends, of_file = file_values(path)
        values = merge(merge(values, preset_values(extends)) if extends else values, of_file)
    return values


def form_keys(*names: str) -> set[str]:
    """Return the settings that the forms of some presets change."""
    return {key for name in names for path in _files_of(name)[1:] for key in flatten(file_values(path)[1])}


def _files_of(name: str) -> list[Path]:
    presets, forms = preset_names()
    if not (match := re.fullmatch(rf"({'|'.join(presets)})((?:[-_]?(?:{'|'.join(forms)}))*)", name.lower())):
        known = presets + [f"{preset}-{form}" for preset, form in product(presets, forms)]
        raise AacpipeError(f"There is no preset '{name}'. {suggestion(name, known)}")
    return [_PRESETS / f"{match[1]}.toml", *(_FORMS / f"{form}.toml" for form in re.findall("|".join(forms), match[2]))]


def fine_tuning_values(origin: Config, presets: Sequence[str]) -> dict[str, Any]:
    """Return an origin's settings, on the schedule of `presets` or else on one for a small dataset."""
    kept = {section: values for section, values in asdict(origin).items() if section not in ("text", "data")}
    _, tuned = file_values(_FORMS / f"{TUNED_FORM}.toml")
    if not presets:
        return merge(kept, tuned)
    return merge({"data": tuned["data"]}, preset_values(*presets)) | {key: kept[key] for key in ("features", "network")}


def file_values(path: Path) -> tuple[str | None, dict[str, Any]]:
    """Read a TOML file of settings. Return the preset that it extends, if any, and its own settings."""
    values = read_toml(path)
    extends = values.pop("extends", None)
    check_keys(Config, values, origin=str(path))
    return extends and str(extends), values


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AacpipeError(f"{path} is not valid TOML: {error}.") from error


def preset_config(*names: str) -> Config:
    values = preset_values(*names)
    task = features_from(values.get("features", {}), names[0]).task
    return build(Config, merge({"text": asdict(task.text)}, values), origin=names[0])


def as_config_file(config: Config, preset: str) -> str:
    """Return TOML that extends `preset` by whatever it takes to give `config`."""
    usual = flatten(asdict(preset_config(preset)))
    changed = {key: value for key, value in flatten(asdict(config)).items() if value != usual.get(key)}
    if "training.epochs" in changed:  # which would otherwise switch these off
        changed |= {f"training.{key}": value for key in _ABOVE_EPOCHS if (value := getattr(config.training, key))}
    return as_toml({"extends": preset, **nested(changed)})


def as_toml(values: Mapping[str, Any]) -> str:
    import tomli_w  # training does without it

    return tomli_w.dumps(values)


def honouring_epochs(values: Mapping[str, Any], begun: Config | None = None) -> dict[str, Any]:
    """Switch off a preset's number of steps if `values` state the epochs. A run that has `begun` keeps its steps."""
    if "epochs" not in (training := values.get("training", {})):
        return dict(values)
    is_resumed = begun and begun.training.epochs == training["epochs"]
    above = {key: getattr(begun.training, key) if begun and is_resumed else 0 for key in _ABOVE_EPOCHS}
    values = merge({"training": above}, values)
    if overriding := [key for key in _ABOVE_EPOCHS if values["training"][key]]:
        log.warning("training.%s is set too, and may override training.epochs.", overriding[0])
    return values


def shown_preset(name: str | None) -> Result:
    """Return what the `preset` command prints: a preset's settings, or without a name the list of presets."""
    if name:
        settings = asdict(preset_config(name))
        return Result(settings, as_toml(settings).strip())
    presets, forms = preset_names()
    text = f"Presets: {', '.join(presets)}\nForms, to add as in model1-short: {', '.join(forms)}"
    return Result({"presets": presets, "forms": forms}, text)
