"""The model ids that /v1 offers."""

from typing import NamedTuple

from memoryproject.llm.catalog import Model, Role
from memoryproject.llm.routing import build_model, load_routes

from .errors import InvalidRequestError

# Follows the server's chat model, so a client's settings stay valid when staff change that.
DEFAULT_MODEL_ID = "memoryproject"
NO_MEMORY_SUFFIX = "-no-memory"


class OfferedModel(NamedTuple):
    model: Model
    uses_memory: bool


def load_offered_models() -> dict[str, OfferedModel]:
    """Return each model by its id, once with memory and once without. The default model is first."""
    routes = load_routes()
    models = {DEFAULT_MODEL_ID: routes.get_model(Role.CHAT)}
    for model in [routes.get_model(Role.CHAT), *map(build_model, routes.offered)]:
        models.setdefault(model.name, model)
    return {
        name + suffix: OfferedModel(model, uses_memory=not suffix)
        for name, model in models.items()
        for suffix in ("", NO_MEMORY_SUFFIX)
    }


def get_offered_model(model_id: str) -> OfferedModel:
    if offered_model := load_offered_models().get(model_id):
        return offered_model
    problem = f"this server has no model {model_id!r}. Use {DEFAULT_MODEL_ID!r}, or another id from /v1/models"
    raise InvalidRequestError("model", problem, 404, "model_not_found")
