"""Resolution of a role, connection or name to a `Model`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from django.conf import settings
from django.db.models import F, Q

from memoryproject import paths

from . import environment
from .catalog import Model, Role
from .models import Assignment, ListedModel


@dataclass(frozen=True)
class Routes:
    """`roles` omits the roles that fall back to the starter model. `offered` lists the models open to all accounts."""

    roles: dict[str, ListedModel]
    offered: list[ListedModel]

    @property
    def uses_starter(self) -> bool:
        return len(self.roles) < len(Role)

    def get_model(self, role: str) -> Model:
        return build_model(self.roles.get(Role(role)))


def resolve_model(role: str, *, connection_id: int | None = None, name: str = "") -> Model:
    """Return the offered model that `connection_id` and `name` select, falling back to the model of `role`."""
    routes = load_routes()
    role_model = routes.roles.get(Role(role))
    if not role_model and connection_id is None:
        return environment.get_starter_model()
    if role_model and connection_id is None:
        connection_id = role_model.connection_id
    candidates = [listed_model for listed_model in routes.offered if listed_model.connection_id == connection_id]
    if name:
        return build_model(find_best_match(name, candidates) or role_model)
    is_role_connection = role_model and role_model.connection_id == connection_id
    return build_model(candidates[0] if candidates and not is_role_connection else role_model)


def find_offered_model(name: str, connection_id: int | None = None) -> Model | None:
    """Return the offered model with exactly this `name`, preferring the one on `connection_id`."""
    matches = [listed_model for listed_model in load_routes().offered if listed_model.name == name]
    return build_model(min(matches, key=lambda match: match.connection_id != connection_id)) if matches else None


def load_routes() -> Routes:
    """Load the routes in one query. A role uses its assigned model, else the environment's, else the chat model."""
    rows = (
        ListedModel.objects.annotate(role=F("assignments__role"))
        .filter(Q(offered=True) | Q(role__isnull=False) | Q(connection=None))
        .select_related("connection")
        .order_by("id")
    )
    environment_models = {listed_model.name: listed_model for listed_model in environment.build_listed_models()}
    usable_rows = [row for row in rows if row.connection_id or row.name in environment_models]
    environment_models |= {row.name: row for row in usable_rows if not row.connection_id}
    roles = {role: environment_models[name] for role, name in environment.get_role_model_names().items()}
    roles |= {row.role: row for row in usable_rows if row.role}
    if Role.CHAT in roles:
        roles = dict.fromkeys(Role.values, roles[Role.CHAT]) | roles
    offered = [roles[role] for role in Role.values if role in roles] + [row for row in usable_rows if row.offered]
    unique_offered = {(row.connection_id, row.name): row for row in offered}
    return Routes(roles, list(unique_offered.values()))


def build_model(listed_model: ListedModel | None) -> Model:
    """Return the capability record of `listed_model`, or the starter model's if it is None or has no server."""
    if listed_model:
        server = listed_model.connection.server if listed_model.connection else environment.get_server()
        if server:
            return listed_model.to_model(server)
    return environment.get_starter_model()


def find_best_match(name: str, candidates: Iterable[ListedModel]) -> ListedModel | None:
    """Return the candidate called `name`, else the newest whose name contains every word of `name`."""
    words = set(_split_words(name))
    matches = [candidate for candidate in candidates if words and words <= set(_split_words(candidate.name))]

    def rank_match(match: ListedModel) -> tuple[bool, list[int], int]:
        version = [int(word) for word in _split_words(match.name) if word.isdecimal() and len(word) < 3]
        return match.name == name, version, -len(match.name)

    return max(matches, key=rank_match, default=None)


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def load_assignments() -> dict[str, int]:
    return dict(Assignment.objects.values_list("role", "model"))


def describe_hosts() -> str:
    """Return one line for users that lists each host that receives text, with its model names."""
    names_by_host: dict[str, dict[str, None]] = {}
    for model in map(load_routes().get_model, Role.values):
        host = "the starter model on this machine" if model.server.is_starter else model.host
        names_by_host.setdefault(host, {})[model.name] = None
    return " and ".join(f"{host} ({', '.join(names)})" for host, names in names_by_host.items())


def read_starter_status() -> str:
    """Return the reason why the starter model is not ready, or an empty string if it is ready."""
    try:
        return paths.get_starter_status_path(settings.DATA_DIR).read_text().strip()
    except FileNotFoundError:
        return ""
