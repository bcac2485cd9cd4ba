"""Strict settings: nested mappings in, frozen dataclasses out, and a message for every key that doesn't fit.

A section may be a union of dataclasses, of which its setting `kind` names one.
"""

import hashlib
import json
import math
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import Field, field, fields, is_dataclass
from difflib import get_close_matches
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin

from .errors import AacpipeError, suggestion

Settings = TypeVar("Settings")

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_as_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def bounded(default: Any, low: float, high: float = math.inf) -> Any:
    """Declare a numeric setting with its inclusive range."""
    return field(default=default, metadata={"range": (low, high)})


def build(kind: type[Settings] | UnionType, values: Mapping[str, Any], *, origin: str) -> Settings:
    """Make a `kind` from its defaults and `values`. Errors name `origin`, where the values came from."""
    check_keys(kind, values, origin=origin)
    try:
        return _build(kind, values, "")
    except ValueError as error:
        raise AacpipeError(f"{origin}: {error}") from None


def check_keys(kind: Any, values: Mapping[str, Any], *, origin: str) -> None:
    known = setting_types(kind)
    for key in flatten(values):
        if key not in known:
            raise AacpipeError(f"{origin}: there is no setting '{key}'. {_suggest_key(key, known)}")


def from_flags(
    kind: type[Settings], assignments: Iterable[str], *, section: str, base: Settings | None = None
) -> Settings:
    """Apply `--set` options to one section of the settings. A key may still name the section."""
    return build(kind, merge(vars(base or kind()), section_values(kind, assignments, section)), origin="--set")


def section_values(kind: Any, assignments: Iterable[str], section: str) -> dict[str, Any]:
    return parse_assignments(kind, (assignment.removeprefix(f"{section}.") for assignment in assignments))


def parse_assignments(kind: type, assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` strings into nested values. A key may drop its section where that is unambiguous."""
    known = setting_types(kind)
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise AacpipeError(f"--set {assignment}: write it as KEY=VALUE.")
        key = full_key(kind, key, origin=f"--set {assignment}")
        values = merge(values, nested({key: _parse_value(text, known[key])}))
    return values


def full_key(kind: type, key: str, *, origin: str) -> str:
    """Return a setting's dotted name, from one that may lack its section."""
    matches = [name for name in setting_types(kind) if name.endswith(f".{key}")]
    if len(matches) > 1:
        raise AacpipeError(f"{origin}: say which one, {' or '.join(matches)}.")
    key = matches[0] if matches else key
    check_keys(kind, {key: None}, origin=origin)
    return key


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `flatten`."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = merge(values, value)
    return values


def setting_types(kind: Any) -> dict[str, Any]:
    """Map the dotted name of every setting to its type."""
    types: dict[str, Any] = {}
    for spec in (spec for variant in _variants(kind) for spec in fields(variant)):
        if _variants(spec.type):
            types |= {f"{spec.name}.{key}": inner for key, inner in setting_types(spec.type).items()}
        else:
            types[spec.name] = spec.type
    return types


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            flat[name] = value
    return flat


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Describe each setting whose value differs."""
    before, after = flatten(old), flatten(new)
    pairs = {key: (json.dumps(before.get(key)), json.dumps(after.get(key))) for key in before | after}
    return [f"{key} was {was}, now {now}" for key, (was, now) in pairs.items() if was != now]


def as_flags(settings: Any, *, base: Any = None, besides: Collection[str] = ()) -> list[str]:
    """Return the `--set` options that turn a flat dataclass's defaults, or `base`, into `settings`."""
    usual = vars(base) if base else _defaults(settings)
    changed = [name for name, value in vars(settings).items() if value != usual[name]]
    assignments = [f"{name}={json.dumps(getattr(settings, name))}" for name in changed if name not in besides]
    return [word for assignment in assignments for word in ("--set", assignment)]


def fingerprint(value: Any) -> str:
    """Return a short digest of anything that JSON can hold."""
    return hashlib.sha256(_as_json(value).encode()).hexdigest()[:16]


def _suggest_key(key: str, known: Iterable[str]) -> str:
    by_last_part = {name.rpartition(".")[2]: name for name in known}
    close = get_close_matches(key.rpartition(".")[2], by_last_part, n=1)
    return f"Did you mean '{by_last_part[close[0]]}'?" if close else suggestion(key, known)


def _parse_value(text: str, hint: Any) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
        return text if hint is str and not isinstance(value, str) else value  # a tag such as 1.0 is no number
    except (tomllib.TOMLDecodeError, RecursionError):  # bare words need no quotes on a command line
        return [word.strip() for word in text.strip("[]").split(",")] if get_origin(hint) is tuple else text


def _variants(hint: Any) -> tuple[Any, ...]:
    """Return the dataclasses that a section may be, or none for the type of a single setting."""
    return tuple(filter(is_dataclass, get_args(hint) if isinstance(hint, UnionType) else [hint]))


def _defaults(kind: Any) -> dict[str, Any]:
    return {spec.name: spec.default for spec in fields(kind)}


def _build(section: Any, values: Mapping[str, Any], prefix: str) -> Any:
    variants = _variants(section)
    kind = _named_variant(variants, values) if variants[1:] else section
    stated = [spec for spec in fields(kind) if spec.name in values]
    return kind(**{spec.name: _check(prefix + spec.name, values[spec.name], spec.type, spec) for spec in stated})


def _named_variant(variants: Sequence[Any], values: Mapping[str, Any]) -> Any:
    """Return the dataclass that `kind` names. The others' settings are ignored if they are at their defaults."""
    name = str(values.get("kind", variants[0].kind))
    named = (one for one in variants if re.fullmatch(re.escape(one.kind) + "(?s::.+)?" * bool(one.argument), name))
    if not (kind := next(named, None)):
        *others, last = (variant.usage() for variant in variants)
        raise ValueError(f"kind cannot be {name!r}. It is {', '.join(others)} or {last}.")
    defaults = [default for variant in variants for default in _defaults(variant).items()]
    for key, value in values.items():
        if key not in _defaults(kind) and (key, value) not in defaults:
            raise ValueError(f"{key} is no setting of the features {name}.")
    return kind


def _check(key: str, value: Any, hint: Any, spec: Field) -> Any:
    if _variants(hint):
        return _build(hint, value, f"{key}.")
    if type(None) in get_args(hint):  # None is only ever the default
        hint = get_args(hint)[0]
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise ValueError(f"{key} cannot be {value!r}. {suggestion(str(value), get_args(hint))}")
        return value
    if get_origin(hint) is tuple:
        if not isinstance(value, list | tuple):
            raise ValueError(f"{key} must be a list, not {value!r}.")
        return tuple(_check(key, element, get_args(hint)[0], spec) for element in value)
    if hint is float and type(value) is int:
        value = float(value)
    if type(value) is not hint:
        raise ValueError(f"{key} must be {_TYPE_NAMES[hint]}, not {value!r}.")
    if "range" in spec.metadata:
        low, high = spec.metadata["range"]
        if not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise ValueError(f"{key} must be {allowed}, not {value}.")
    return value
