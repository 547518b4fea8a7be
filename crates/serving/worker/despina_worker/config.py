"""A model's configuration, as the dictionary that its JSON gives."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Mapping

if TYPE_CHECKING:
    Message = dict[str, Any]

_REQUIRED = ("name", "data_type", "dims")


def get_input_config_by_name(model_config: Message, name: str) -> Message | None:
    return _find(model_config, "input", name)


def get_output_config_by_name(model_config: Message, name: str) -> Message | None:
    return _find(model_config, "output", name)


def using_decoupled_model_transaction_policy(model_config: Message) -> bool:
    return bool(model_config.get("model_transaction_policy", {}).get("decoupled"))


def _find(config: Message, side: str, name: str) -> Message | None:
    return next((entry for entry in config.get(side, ()) if entry["name"] == name), None)


class ModelConfig:
    """What `auto_complete_config` adds to. Contradicting `config.pbtxt` raises ValueError."""

    def __init__(self, model_config: str) -> None:
        # Models reach for this name to set what has no method.
        self._model_config: Message = json.loads(model_config)

    def as_dict(self) -> Message:
        return self._model_config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        """It may raise the configured size, but not lower it."""
        configured = self._model_config["max_batch_size"]
        if max_batch_size < configured:
            raise self._conflict("max_batch_size", configured, max_batch_size)
        self._model_config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        for scheduler in ("sequence_batching", "ensemble_scheduling"):
            if scheduler in self._model_config:
                raise self._conflict("the scheduler", scheduler, "dynamic_batching")
        self._model_config.setdefault("dynamic_batching", {})

    def add_input(self, input: Mapping[str, Any]) -> None:
        self._add("input", input, (*_REQUIRED, "optional"))

    def add_output(self, output: Mapping[str, Any]) -> None:
        self._add("output", output, _REQUIRED)

    def set_model_transaction_policy(self, transaction_policy_dict: Mapping[str, bool]) -> None:
        _refuse_unknown("the transaction policy", transaction_policy_dict, ("decoupled",))
        policy = self._model_config.setdefault("model_transaction_policy", {})
        for key, value in transaction_policy_dict.items():
            if policy.setdefault(key, value) != value:
                raise self._conflict(key, policy[key], value)

    def _add(self, side: str, given: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
        place = f"{side} {given['name']!r}" if "name" in given else f"an {side}"
        _refuse_unknown(place, given, allowed)
        for key in _REQUIRED:
            if key not in given:
                raise ValueError(f"{place} has no {key!r}")
        tensor = {**given, "dims": list(given["dims"])}
        configured = _find(self._model_config, side, tensor["name"])
        if configured is None:
            self._model_config[side].append(tensor)
            return
        for key, value in tensor.items():
            if configured.get(key) not in (value, None, [], "TYPE_INVALID"):
                raise self._conflict(f"{key!r} of {place}", configured[key], value)
        configured.update(tensor)

    def _conflict(self, what: str, configured: object, given: object) -> ValueError:
        return ValueError(
            f"the configuration of model {self._model_config['name']!r} gives {configured} for "
            f"{what}, but auto_complete_config gives {given}"
        )


def _refuse_unknown(place: str, given: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    for key in given:
        if key not in allowed:
            raise ValueError(f"{place} cannot be given {key!r}, only {', '.join(allowed)}")
