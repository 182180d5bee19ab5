"""The keywords that many calls share, and a job's request from them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from ._inputs import Json


class Options(TypedDict, total=False):
    """How a job is run. Each means what the command's flag does."""

    devices: str | Sequence[str] | None
    strategy: Literal["auto", "single", "sfr", "afr", "samples"] | None
    precision: Literal["auto", "mixed", "f32", "f64"] | None
    priority: int | None
    time_limit: float | None


class StackOptions(Options, total=False):
    """The same, with what is done for the members of a stack."""

    on_singular: Literal["raise", "nan"]
    member_rcond: bool


def ids_of(devices: str | Sequence[str]) -> tuple[str, ...]:
    ids = [it.strip() for it in devices.split(",")] if isinstance(devices, str) else devices
    return tuple(it for it in ids if it not in ("", "auto"))


def usual_devices() -> tuple[str, ...]:
    return ids_of(os.environ.get("ROWBAND_DEVICES", ""))


def options_of(keywords: Mapping[str, Any]) -> Json:
    if unknown := keywords.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}, only {known}")
    devices = keywords.get("devices")
    options = {
        **keywords,
        "devices": (usual_devices() if devices is None else ids_of(devices)) or None,
    }
    return {name: value for name, value in options.items() if value is not None}


def request_for(operation: str, parameters: Mapping[str, Any], options: Mapping[str, Any]) -> Json:
    """Parameters are named as flags are, but with `_` for `-`. One that is None is left out."""
    texts = {
        flag.replace("_", "-"): spelt(value)
        for flag, value in parameters.items()
        if value is not None
    }
    return {
        "type": "run",
        "operation": operation,
        "parameters": texts,
        "options": options_of(options),
    }


def stack_request(
    operation: str, parameters: Mapping[str, Any], options: Mapping[str, Any]
) -> Json:
    """The same for a routine that takes stacks."""
    others = dict(options)
    on_singular = others.pop("on_singular", "raise")
    if on_singular not in ("raise", "nan"):
        raise ValueError(f'on_singular is "raise" or "nan", not {on_singular!r}')
    wanted = {"partial": on_singular == "nan", "member_rcond": others.pop("member_rcond", False)}
    return request_for(operation, {**parameters, **switches(**wanted)}, others)


def wants_members(request: Json) -> bool:
    """Whether even a lone matrix must go as a stack, to have a member's place in the report."""
    return not request["parameters"].keys().isdisjoint(("partial", "member-rcond"))


def switches(**settings: object) -> dict[str, bool]:
    return {name: True for name, is_on in settings.items() if is_on}


def spelt(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return ",".join(map(spelt, value)) if np.ndim(value) else str(value)
