"""Models configured by environment variables, and the starter model."""

from pathlib import PurePath

from django.conf import settings

from . import catalog
from .catalog import Model, Role, Server, ServerKind, normalize_base_url
from .models import ListedModel


def get_server() -> Server | None:
    # OPENAI_MODEL takes precedence, because ANTHROPIC_API_KEY may be set in the shell for another program.
    if settings.OPENAI_MODEL:
        url = normalize_base_url(ServerKind.COMPATIBLE, settings.OPENAI_BASE_URL or catalog.OPENAI_URL)
        if "//openrouter.ai/" in url:
            return Server(ServerKind.OPENROUTER, url, settings.OPENAI_API_KEY)
        return Server(ServerKind.OLLAMA if ":11434/" in url else ServerKind.COMPATIBLE, url, settings.OPENAI_API_KEY)
    if settings.ANTHROPIC_API_KEY:
        url = normalize_base_url(ServerKind.CLAUDE, settings.ANTHROPIC_BASE_URL)
        return Server(ServerKind.CLAUDE, url, settings.ANTHROPIC_API_KEY)
    return None


def get_role_model_names() -> dict[str, str]:
    if settings.OPENAI_MODEL:
        return dict.fromkeys(Role.values, settings.OPENAI_MODEL)
    return catalog.CLAUDE_ROLES if settings.ANTHROPIC_API_KEY else {}


def build_listed_models() -> list[ListedModel]:
    """Return unsaved rows with default values. A saved row with the same name and no connection overrides one."""
    if not (server := get_server()):
        return []
    prices_by_name = catalog.CLAUDE_PRICES if server.kind == ServerKind.CLAUDE else {settings.OPENAI_MODEL: {}}
    context_tokens = catalog.DEFAULT_CONTEXT_TOKENS[server.kind]
    return [ListedModel(name=name, context_tokens=context_tokens, **prices) for name, prices in prices_by_name.items()]


def get_starter_model() -> Model:
    return Model(
        name=PurePath(settings.LOCAL_MODEL).name.removesuffix(".gguf") or "SmolLM2-360M-Instruct",
        server=Server(catalog.STARTER, str(settings.STARTER_SOCKET)),
        context_tokens=settings.STARTER_CONTEXT_TOKENS,
        is_free=True,
        supports_tools=False,
        supports_images=False,
        writes_facts=not settings.STARTER_QUOTES_ONLY,
        reads_markup=False,
        has_multilingual_tokenizer=False,
        needs_question_last=True,
        needs_tuned_samplers=True,
        needs_quality_warning=True,
    )
