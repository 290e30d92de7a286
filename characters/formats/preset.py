"""Reads SillyTavern and choral presets, and writes them in SillyTavern's format."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from memoryproject.core.errors import ApplicationError

from ..models.presets import SAMPLERS
from ..prompting.order import EXAMPLES, HISTORY, MARKERS, Prompt, add_missing_prompts, load_builtin_prompts
from . import values

GLOBAL_ORDER_ID = 100001
# The keys that may hold each numeric field, SillyTavern's first.
_NUMBER_KEYS = {name: [name] for name in SAMPLERS} | {
    "temperature": ["temperature", "temp"],
    "repetition_penalty": ["repetition_penalty", "rep_pen"],
    "reply_tokens": ["openai_max_tokens", "max_tokens", "genamt"],
    "context_tokens": ["openai_max_context", "max_context", "max_length"],
}
_MIN_INTEGERS = {"top_k": 0, "seed": 0, "reply_tokens": 1, "context_tokens": 1}  # A lower value means unset.
# For each marker: the preset key that holds its template, and the placeholder used there for {{slot}}.
_MARKER_TEMPLATE_KEYS = {
    "worldInfoBefore": ("wi_format", "{0}"),
    "worldInfoAfter": ("wi_format", "{0}"),
    "charPersonality": ("personality_format", "{{personality}}"),
    "scenario": ("scenario_format", "{{scenario}}"),
    EXAMPLES: ("new_example_chat_prompt", ""),
    HISTORY: ("new_chat_prompt", ""),
}
_SECRET_KEY_PATTERN = re.compile(r"password|secret|api_?key|_headers$|^reverse_proxy$|^custom_url$", re.IGNORECASE)
_PROMPT_KEYS = {"identifier", "name", "role", "content", "enabled", "marker", "forbid_overrides"}


def read_preset(document: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the preset's model fields, and notices for the user."""
    if isinstance(document.get("data"), dict) and "prompts" in document["data"]:
        document = document["data"]
    remainder = {key: value for key, value in document.items() if not _SECRET_KEY_PATTERN.search(key)}
    fields: dict[str, Any] = {}
    for name, keys in _NUMBER_KEYS.items():
        if key := next((key for key in keys if not values.is_blank(document.get(key))), None):
            number = values.read_number(document[key], f"The preset's {key}")
            if name in _MIN_INTEGERS:
                fields[name] = int(number) if number >= _MIN_INTEGERS[name] else None
            else:
                fields[name] = number
    if not fields and "prompts" not in document:
        raise ApplicationError(
            'This file is not a preset: it has neither "prompts" nor any sampler.', code="not_a_preset"
        )
    prompts, remainder["prompts"] = _read_prompts(document)
    fields["name"] = values.read_text(remainder.pop("name", ""), "The preset's name").strip()
    stop_strings = values.read_text_list(remainder.pop("stopping_strings", None), "The preset's stopping_strings")
    fields |= {
        "stop": [text for text in stop_strings if text],
        "prompts": [asdict(prompt) for prompt in prompts],
        "cache_friendly": remainder.pop("cache_friendly", not remainder["prompts"]) is True,
        "remainder": remainder,
    }
    notices = []
    if any(value for key, value in document.items() if key not in remainder and _SECRET_KEY_PATTERN.search(key)):
        notices.append("Its proxy address, password and headers were left out. Staff add connections under Settings.")
    source = document.get("chat_completion_source") or "openrouter"
    if model := document.get("model") or document.get(f"{source}_model"):
        fields["model"] = values.read_text(model, "The preset's model")
        notices.append(f"It names the model {fields['model']}. If the server does not offer it, the usual one answers.")
    if values.has_scripts(document.get("extensions")):
        notices.append("Its scripts are kept for export, but they never run here.")
    return fields, notices


def _read_prompts(document: Mapping[str, Any]) -> tuple[list[Prompt], dict[str, Any]]:
    """Return the prompts in order, and each prompt's unknown keys by its identifier."""
    raw_prompts = document.get("prompts") or [
        {"identifier": name, "content": document[f"{name}_prompt"]}
        for name in ("main", "nsfw", "jailbreak")
        if document.get(f"{name}_prompt")
    ]
    values.check_object_list(raw_prompts, "A preset's prompts")
    order = _read_order(document.get("prompt_order"))
    if not raw_prompts:
        return list(load_builtin_prompts("roleplay")), {}
    prompts: dict[str, Prompt] = {}
    unknown_keys: dict[str, Any] = {}
    sort_keys: dict[str, float] = {}
    for index, raw_prompt in enumerate(raw_prompts, 1):
        label = f"Prompt {index}:"
        is_main = index == 1 and str(raw_prompt.get("name")).lower() in ("main", "main prompt")
        identifier = values.read_text(raw_prompt.get("identifier"), f"{label} identifier") or f"prompt-{index}"
        if is_main and not raw_prompt.get("identifier"):
            identifier = "main"
        while identifier in prompts:
            identifier += f"-{index}"
        prompts[identifier] = _read_prompt(raw_prompt, identifier, document, label)
        unknown_keys[identifier] = {key: value for key, value in raw_prompt.items() if key not in _PROMPT_KEYS}
        sort_key = raw_prompt.get("injection_order")
        sort_keys[identifier] = values.read_optional(values.read_number, sort_key, f"{label} injection_order", 100)
    if not order:
        return sorted(prompts.values(), key=lambda prompt: sort_keys[prompt.identifier]), unknown_keys
    for identifier in order.keys() & MARKERS.keys() - prompts.keys():
        prompts[identifier] = _read_prompt({"marker": True}, identifier, document, "")
    identifiers = [
        *(identifier for identifier in order if identifier in prompts),
        *(identifier for identifier in prompts if identifier not in order),
    ]
    ordered = [replace(prompts[identifier], enabled=order.get(identifier, False)) for identifier in identifiers]
    # Prompts injected into the history are ordered by `injection_order`.
    injected = [prompt for prompt in ordered if prompt.depth is not None]
    injected_in_order = iter(sorted(injected, key=lambda prompt: sort_keys[prompt.identifier]))
    return [prompt if prompt.depth is None else next(injected_in_order) for prompt in ordered], unknown_keys


def _read_prompt(raw_prompt: Mapping[str, Any], identifier: str, document: Mapping[str, Any], label: str) -> Prompt:
    def read_key(key: str, reader: Any, default: Any) -> Any:
        return values.read_optional(reader, raw_prompt.get(key), f"{label} {key}", default)

    content = read_key("content", values.read_text, "")
    marker = read_key("marker", values.read_boolean, False) and identifier in MARKERS
    if marker and "{{slot}}" not in content:
        key, placeholder = _MARKER_TEMPLATE_KEYS.get(identifier, ("", ""))
        content = values.read_text(document.get(key), f"The preset's {key}")
        content = re.sub(re.escape(placeholder), "{{slot}}", content, flags=re.IGNORECASE) if placeholder else content
    is_injected = read_key("injection_position", values.read_count, 0) == 1
    return Prompt(
        identifier=identifier,
        name=read_key("name", values.read_text, MARKERS[identifier].name if marker else ""),
        role=read_key("role", values.read_role, "system"),
        content=content,
        enabled=read_key("enabled", values.read_boolean, True),
        marker=marker,
        depth=read_key("injection_depth", values.read_count, 4) if is_injected else None,
        forbid_overrides=read_key("forbid_overrides", values.read_boolean, False),
    )


def _read_order(order_items: Any) -> dict[str, bool]:
    """Return the enabled flag by prompt identifier, in prompt order."""
    order_items = order_items or []
    values.check_object_list(order_items, "A preset's prompt_order")
    orders = {str(item.get("character_id")): item["order"] for item in order_items if "order" in item}
    if orders:
        return _read_order(orders.get(str(GLOBAL_ORDER_ID)) or list(orders.values())[-1])
    return {
        str(item.get("identifier")): values.read_boolean(item.get("enabled") or False, "In prompt_order, enabled")
        for item in order_items
    }


def write_preset(fields: Mapping[str, Any]) -> dict[str, Any]:
    document = dict(fields["remainder"])
    unknown_keys = document.pop("prompts", {})
    for name, keys in _NUMBER_KEYS.items():
        for key in keys:
            if fields[name] is not None and (key == keys[0] or key in document):
                document[key] = fields[name]
            elif key in document and not (name in _MIN_INTEGERS and document[key] in (0, -1)):
                del document[key]
    # Export the markers that are implicit here, since SillyTavern omits whatever is not listed.
    prompts = add_missing_prompts([Prompt(**prompt) for prompt in fields["prompts"]])
    for prompt in prompts:
        if prompt.marker and prompt.identifier in _MARKER_TEMPLATE_KEYS:
            key, placeholder = _MARKER_TEMPLATE_KEYS[prompt.identifier]
            document[key] = prompt.content.replace("{{slot}}", placeholder).strip() or placeholder
    order = [{"identifier": prompt.identifier, "enabled": prompt.enabled} for prompt in prompts]
    order_items = [item for item in document.get("prompt_order") or [] if "order" in item]
    order_items = [item for item in order_items if str(item.get("character_id")) != str(GLOBAL_ORDER_ID)]
    return document | {
        "name": fields["name"],
        **({"model": fields["model"]} if fields["model"] else {}),
        "stopping_strings": fields["stop"],
        "cache_friendly": fields["cache_friendly"],
        "prompts": [_write_prompt(prompt, unknown_keys.get(prompt.identifier, {})) for prompt in prompts],
        "prompt_order": [*order_items, {"character_id": GLOBAL_ORDER_ID, "order": order}],
    }


def _write_prompt(prompt: Prompt, unknown_keys: Mapping[str, Any]) -> dict[str, Any]:
    serialized = {"system_prompt": prompt.marker or prompt.identifier in ("main", "nsfw", "jailbreak"), **unknown_keys}
    serialized |= {key: value for key, value in asdict(prompt).items() if key in _PROMPT_KEYS}
    if prompt.depth is None:
        return serialized | {"injection_position": 0}
    # `prompt_order` now determines the order, so `injection_order` is the default.
    return serialized | {"injection_position": 1, "injection_depth": prompt.depth, "injection_order": 100}
