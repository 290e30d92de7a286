"""Conversion of a pydantic model to a strict JSON schema, and of a response's text to that model."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from memoryproject.core.errors import ApplicationError
from memoryproject.core.text import load_json

from .errors import InvalidOutputError
from .messages import PromptMessage

# llama.cpp cannot compile a longer repetition, and then ignores the whole schema. `parse_output` checks all bounds.
MAX_ENFORCED_LENGTH = 500
MAX_OBJECT_CANDIDATES = 200
_OBJECT_OR_REASONING_END = re.compile(r'(?P<object>\{(?=\s*["}]))|</think(?:ing)?>|<channel\|>')


@lru_cache(maxsize=128)
def build_strict_schema(output_model: type[BaseModel]) -> dict[str, Any]:
    """Return a schema that requires every property and allows no other, the only form that every server enforces."""
    return _make_strict(output_model.model_json_schema())


def _make_strict(schema: dict[str, Any]) -> dict[str, Any]:
    schema = {key: value for key, value in schema.items() if key != "default"}
    for key in schema.keys() & {"maxLength", "maxItems"}:
        if schema[key] > MAX_ENFORCED_LENGTH:
            del schema[key]
    for key in schema.keys() & {"$defs", "properties"}:
        schema[key] = {name: _make_strict(subschema) for name, subschema in schema[key].items()}
    for key in schema.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
        schema[key] = [_make_strict(subschema) for subschema in schema[key]]
    if "items" in schema:
        schema["items"] = _make_strict(schema["items"])
    if schema.get("type") == "object":
        if "properties" not in schema:
            raise TypeError(f"Field {schema.get('title')!r} is a dict, which Claude always returns empty: use a list.")
        schema |= {"required": list(schema["properties"]), "additionalProperties": False}
    return schema


def build_schema_message(schema: dict[str, Any]) -> PromptMessage:
    return PromptMessage("system", f"Answer with one JSON object that fits this schema:\n{json.dumps(schema)}")


def parse_output[OutputModel: BaseModel](text: str, output_model: type[OutputModel], model_name: str) -> OutputModel:
    """Return the last JSON object in `text` that fits `output_model`.

    A server that does not enforce the schema may put reasoning, a draft, prose or a code fence around the answer.
    """
    for candidate in reversed(_find_objects(text)):
        with suppress(ApplicationError, ValidationError):
            output = output_model.model_validate_json(to_json(load_json(candidate, "The answer")))
            # If every field has a default, any stray object would fit.
            if output.model_fields_set or candidate == text.strip():
                return output
    raise InvalidOutputError(
        f"{model_name} did not answer in the form that was asked for. Try again, or use a stronger model."
    )


def _find_objects(text: str) -> list[str]:
    """Return the outermost JSON objects of `text` after the end of any reasoning, in order."""
    objects: list[str] = []
    position, decoder = 0, json.JSONDecoder()
    for _ in range(MAX_OBJECT_CANDIDATES):
        if not (match := _OBJECT_OR_REASONING_END.search(text, position)):
            break
        if not match["object"]:
            objects, position = [], match.end()
            continue
        try:
            _, position = decoder.raw_decode(text, match.start())
            objects.append(text[match.start() : position])
        except json.JSONDecodeError as error:
            # The objects nested in a malformed one are not answers.
            position = max(error.pos, match.start() + 1)
        except ValueError, RecursionError:
            break
    return objects
