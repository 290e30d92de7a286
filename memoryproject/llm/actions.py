"""Staff actions on connections, listed models and role assignments."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from asgiref.sync import async_to_sync
from django.db import transaction
from django.db.models import Q, QuerySet
from pydantic import BaseModel

from memoryproject.core.database import release_connection
from memoryproject.core.errors import ApplicationError, ConflictError
from memoryproject.core.text import sanitize_text

from . import calls, catalog, environment, keys
from .catalog import Model, Role, Server, ServerKind
from .errors import InvalidOutputError, ModelError, OutputTruncatedError
from .messages import ModelRequest, PromptMessage
from .models import Assignment, Connection, ListedModel
from .providers import load_provider
from .routing import build_model, find_best_match, load_routes


@dataclass(frozen=True)
class ModelTestResult:
    model: str
    milliseconds: int
    structured: bool


class SumOutput(BaseModel):
    total: int


def add_connection(
    owner_id: int, kind: str, url: str = "", key: str = "", name: str = "", model: str = "", take_roles: bool = True
) -> Connection:
    """Store a connection and its models if the server responds. `take_roles` assigns it the unassigned roles."""
    server = Server(kind, _validate_url(kind, url), _validate_key(key))
    if kind in (ServerKind.CLAUDE, ServerKind.OPENROUTER) and not key:
        raise ApplicationError(f"{ServerKind(kind).label} needs an API key.", code="api_key_required")
    try:
        server_models = _fetch_models(server)
    except ModelError:
        if not model:
            raise
        server_models = []
    if model and model not in (fields["name"] for fields in server_models):
        # Some servers accept model names that they do not list.
        _send_test_prompt(Model(model, server, catalog.DEFAULT_CONTEXT_TOKENS[kind]), owner_id)
        server_models.append({"name": model})
    with transaction.atomic():
        name = name or (server.host[:100] if kind == ServerKind.COMPATIBLE else ServerKind(kind).label)
        connection = Connection.objects.create(name=name, kind=kind, url=server.url, sealed_key=keys.encrypt_key(key))
        _store_models(connection, server_models)
        if take_roles:
            models_by_role = _suggest_roles(list(connection.models.all()), model)
            rows = [Assignment(role=role, model=listed_model) for role, listed_model in models_by_role.items()]
            Assignment.objects.bulk_create(rows, ignore_conflicts=True)
    return connection


def edit_connection(
    connection: Connection, owner_id: int, name: str | None = None, url: str | None = None, key: str | None = None
) -> Connection:
    """Save the given values. None leaves a value unchanged, and an empty `key` removes the stored one.

    A new `key` or `url` is stored only if the server accepts it. Removing the key needs no answer from the server.
    """
    url = connection.url if url is None else _validate_url(connection.kind, url)
    if key is None and url != connection.url and connection.has_key:
        raise ApplicationError(
            "A stored key is never sent to a new address. Enter the key again, or remove it.", code="api_key_required"
        )
    if key or (url != connection.url and not connection.has_key):
        _check_server(connection, Server(connection.kind, url, _validate_key(key or "")), owner_id)
    changes = {"name": name or connection.name, "url": url}
    if key is not None:
        changes["sealed_key"] = keys.encrypt_key(key)
    # The check ran outside a transaction, so it holds only while the address and key are those that were read.
    unchanged_rows = Connection.objects.filter(pk=connection.pk, url=connection.url, sealed_key=connection.sealed_key)
    if not unchanged_rows.update(**changes):
        raise ConflictError(
            "This connection was changed or deleted in the meantime. Reload it and try again.",
            code="connection_changed",
        )
    connection.refresh_from_db()
    return connection


def _check_server(connection: Connection, server: Server, owner_id: int) -> None:
    """Raise ModelError unless `server` lists its models or answers with one of `connection`'s."""
    try:
        _fetch_models(server)
    except ModelError:
        if not (listed_model := _choose_test_model(connection)):
            raise
        _send_test_prompt(listed_model.to_model(server), owner_id)


def _choose_test_model(connection: Connection) -> ListedModel | None:
    """Return an offered model of `connection`, or else its cheapest."""
    offered_models = (row for row in load_routes().offered if row.connection_id == connection.pk)
    return next(offered_models, None) or connection.models.order_by("output_price", "id").first()


def refresh_models(connection: Connection) -> int:
    """Add the server's new models and return their count. Existing rows keep the values that staff can edit."""
    server_models, previous_count = _fetch_models(connection.server), connection.models.count()
    _store_models(connection, server_models)
    return connection.models.count() - previous_count


def add_model(connection: Connection, name: str, **fields: Any) -> ListedModel:
    defaults = {"context_tokens": catalog.DEFAULT_CONTEXT_TOKENS[connection.kind], **fields}
    listed_model, created = connection.models.get_or_create(name=name, defaults=defaults)
    if not created:
        raise ApplicationError("This connection already lists a model of that name.", code="duplicate_model")
    return listed_model


def get_editable_models() -> QuerySet[ListedModel]:
    """Return all usable models, first saving rows for the environment's models so that staff can edit them."""
    environment_models = environment.build_listed_models()
    ListedModel.objects.bulk_create(environment_models, ignore_conflicts=True)
    is_usable = Q(connection__isnull=False) | Q(name__in=[listed_model.name for listed_model in environment_models])
    return ListedModel.objects.filter(is_usable).select_related("connection")


@transaction.atomic
def assign_roles(roles: Mapping[str, ListedModel | None]) -> None:
    for role, listed_model in roles.items():
        if listed_model:
            Assignment.objects.update_or_create(role=role, defaults={"model": listed_model})
        else:
            Assignment.objects.filter(role=role).delete()


def run_connection_test(connection: Connection, owner_id: int) -> ModelTestResult:
    if not (listed_model := _choose_test_model(connection)):
        raise ApplicationError(
            "This connection lists no models. Install one on its server and refresh, or add one by name.",
            code="no_models",
        )
    return run_model_test(listed_model, owner_id)


def run_model_test(listed_model: ListedModel, owner_id: int) -> ModelTestResult:
    """Request a text response and a structured output, the two kinds of call that the product makes."""
    model = build_model(listed_model)
    milliseconds = _send_test_prompt(model, owner_id)
    try:
        calls.generate_structured_output(
            model,
            ModelRequest([PromptMessage("user", "Add 2 and 3.")], 200),
            SumOutput,
            owner_id=owner_id,
            purpose="test",
        )
    except OutputTruncatedError, InvalidOutputError:
        return ModelTestResult(model.name, milliseconds, structured=False)
    return ModelTestResult(model.name, milliseconds, structured=True)


def _send_test_prompt(model: Model, owner_id: int) -> int:
    """Request a short response and return its latency in milliseconds, excluding the SDK's import."""
    load_provider(model.server)
    started_at = time.monotonic()
    calls.generate_text(
        model, ModelRequest([PromptMessage("user", "Say hello in one word.")], 20), owner_id=owner_id, purpose="test"
    )
    return round((time.monotonic() - started_at) * 1000)


def _validate_url(kind: str, raw_url: str) -> str:
    if not raw_url.strip() and kind not in catalog.DEFAULT_URLS:
        raise ApplicationError("Give the server's address, such as http://localhost:8080/v1.", code="base_url_required")
    try:
        url = catalog.normalize_base_url(kind, raw_url)
        url_parts = urlsplit(url)
        is_valid = (
            url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0 and len(url) <= 500
        )
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise ApplicationError(
            "That is not a web address. It should look like https://example.com/v1.", code="invalid_base_url"
        )
    if "@" in url_parts.netloc or url_parts.query or url_parts.fragment:
        raise ApplicationError(
            "The address is stored unencrypted, so it may hold no password or query. Use the key field.",
            code="invalid_base_url",
        )
    return url


def _validate_key(key: str) -> str:
    if not re.fullmatch(r"[!-~]*", key):
        raise ApplicationError(
            "The key has a space or an unusual character in it. Copy it again.", code="invalid_api_key"
        )
    return key


def _fetch_models(server: Server) -> list[dict[str, Any]]:
    release_connection()
    return async_to_sync(load_provider(server).list_models)(server)


def _store_models(connection: Connection, server_models: list[dict[str, Any]]) -> None:
    """Insert the new `server_models`. For existing rows, update only `reported_capabilities`."""
    rows_by_name: dict[str, ListedModel] = {}
    for fields in server_models:
        row = ListedModel(connection=connection, **fields)
        row.name = sanitize_text(str(row.name))
        row.context_tokens = _parse_token_count(row.context_tokens) or catalog.DEFAULT_CONTEXT_TOKENS[connection.kind]
        row.max_output_tokens = _parse_token_count(row.max_output_tokens)
        if 0 < len(row.name) <= 200:
            rows_by_name.setdefault(row.name, row)
    ListedModel.objects.bulk_create(
        rows_by_name.values(),
        update_conflicts=True,
        unique_fields=["connection", "name"],
        update_fields=["reported_capabilities"],
    )


def _parse_token_count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 < value < 2**31 else None


def _suggest_roles(listed_models: list[ListedModel], model_name: str) -> dict[str, ListedModel]:
    """Return a model for each role: `model_name`, else the role's default Claude model, else the only chat model.

    The fast role keeps Haiku if `model_name` is a Claude model. A role without a match is omitted.
    """
    chat_models = [listed_model for listed_model in listed_models if "embed" not in listed_model.name.lower()]
    only_model = chat_models[0] if len(chat_models) == 1 else None
    models_by_role = {}
    for role in Role.values:
        default_name = catalog.CLAUDE_ROLES[role]
        unversioned_name = default_name.rstrip("-0123456789")
        match = find_best_match(default_name, chat_models) or find_best_match(unversioned_name, chat_models)
        if model_name and not (role == Role.FAST and match and "claude" in model_name):
            match = find_best_match(model_name, listed_models)
        if match := match or only_model:
            models_by_role[role] = match
    return models_by_role
