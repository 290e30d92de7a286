"""The options of the composer's model selector."""

from typing import Any, NamedTuple

from memoryproject.core.errors import ApplicationError
from memoryproject.llm.models import ListedModel
from memoryproject.llm.routing import Model, build_model, load_routes


class ModelChoice(NamedTuple):
    value: str
    model: Model


def list_model_choices(default_model: Model) -> list[ModelChoice]:
    """List `default_model` first, with an empty value, so that the chat keeps following its preset and the server."""
    choices = [ModelChoice(_format_value(listed), build_model(listed)) for listed in load_routes().offered]
    return [ModelChoice("", default_model), *(choice for choice in choices if choice.model != default_model)]


def parse_model_choice(value: str) -> dict[str, Any]:
    """Convert a `ModelChoice.value` to `Conversation` field values."""
    if not value:
        return {"connection_id": None, "model": ""}
    for listed_model in load_routes().offered:
        if value == _format_value(listed_model):
            return {"connection_id": listed_model.connection_id, "model": listed_model.name}
    raise ApplicationError(
        "That model is no longer offered. Reload the page, and choose another.", code="model_not_offered"
    )


def _format_value(listed_model: ListedModel) -> str:
    return f"{listed_model.connection_id or ''}:{listed_model.name}"
