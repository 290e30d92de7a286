"""Value types for servers, model capabilities and prices, with their defaults."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from urllib.parse import urlsplit

from django.db.models import TextChoices


class Role(TextChoices):
    CHAT = "chat"
    FAST = "fast"
    REVIEW = "review"
    WRITER = "writer"


class ServerKind(TextChoices):
    CLAUDE = "claude", "Claude"
    OPENROUTER = "openrouter", "OpenRouter"
    OLLAMA = "ollama", "Ollama"
    COMPATIBLE = "compatible", "OpenAI-compatible"


STARTER = "starter"
OPENAI_URL = "https://api.openai.com/v1"
DEFAULT_URLS: dict[str, str] = {
    ServerKind.CLAUDE: "https://api.anthropic.com",
    ServerKind.OPENROUTER: "https://openrouter.ai/api/v1",
    ServerKind.OLLAMA: "http://localhost:11434/v1",
}
DEFAULT_CONTEXT_TOKENS: dict[str, int] = {
    ServerKind.CLAUDE: 200_000,
    ServerKind.OPENROUTER: 32_000,
    ServerKind.OLLAMA: 4_096,
    ServerKind.COMPATIBLE: 8_192,
}

HAIKU, SONNET, OPUS = "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"
CLAUDE_ROLES: dict[str, str] = {Role.CHAT: SONNET, Role.FAST: HAIKU, Role.REVIEW: SONNET, Role.WRITER: SONNET}
CLAUDE_PRICES = {
    HAIKU: {"input_price": Decimal("0.1"), "output_price": Decimal("0.5")},
    SONNET: {"input_price": Decimal(2), "output_price": Decimal(10)},
    OPUS: {"input_price": Decimal(4), "output_price": Decimal(20)},
}
CLAUDE_CACHE_READ_MULTIPLIER, CLAUDE_CACHE_WRITE_MULTIPLIER = Decimal("0.1"), Decimal("1.25")


@dataclass(frozen=True)
class Server:
    """`key` is None if the stored key cannot be decrypted. For the starter model, `url` is a Unix socket path."""

    kind: str
    url: str
    key: str | None = field(default="", repr=False)

    @property
    def is_starter(self) -> bool:
        """Whether this is the llama.cpp process that `serve` runs. For model behaviour, use the fields of `Model`."""
        return self.kind == STARTER

    @property
    def host(self) -> str:
        return "this server" if self.is_starter else urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def display_name(self) -> str:
        return "The starter model" if self.is_starter else self.host


@dataclass(frozen=True)
class Prices:
    """Prices in dollars per million tokens."""

    input: Decimal = Decimal(0)
    output: Decimal = Decimal(0)
    cache_read: Decimal = Decimal(0)
    cache_write: Decimal = Decimal(0)


@dataclass(frozen=True)
class Model:
    """The capability record of one model. A feature is assumed to be supported unless it is known not to be."""

    name: str
    server: Server
    context_tokens: int
    max_output_tokens: int | None = None
    prices: Prices = Prices()
    # Distinguishes a model that costs nothing from one whose prices are not set.
    is_free: bool = False
    supports_tools: bool = True
    supports_images: bool = True
    supports_structured_output: bool = True
    # Accepts Claude's `output_config.effort`.
    supports_effort: bool = True
    # Is known to generate reasoning tokens, which count against `max_tokens`, without a request for them.
    reasons_by_default: bool = False
    # Can paraphrase reliably. If False, facts, profile items and summaries quote the source sentences.
    writes_facts: bool = True
    # Understands tags, dates and JSON schemas in a prompt. If False, it copies them into its output.
    reads_markup: bool = True
    # If False, languages other than English take up to twice the estimated token count.
    has_multilingual_tokenizer: bool = True
    # Responds to the end of the prompt, so the user's message must be repeated after the memories.
    needs_question_last: bool = False
    # Is incoherent or repetitive with the server's default samplers.
    needs_tuned_samplers: bool = False
    # Pages warn the user that its output is often wrong.
    needs_quality_warning: bool = False

    @property
    def host(self) -> str:
        return self.server.host

    def compute_cost(
        self, input_tokens: int, output_tokens: int, cache_read_tokens: int = 0, cache_write_tokens: int = 0
    ) -> Decimal:
        """Return the cost in dollars. `input_tokens` includes `cache_read_tokens` and `cache_write_tokens`."""
        uncached_tokens = max(input_tokens - cache_read_tokens - cache_write_tokens, 0)
        return (
            uncached_tokens * self.prices.input
            + cache_read_tokens * self.prices.cache_read
            + cache_write_tokens * self.prices.cache_write
            + output_tokens * self.prices.output
        ) / 1_000_000


def normalize_base_url(kind: str, raw_url: str) -> str:
    """Return the SDK's base URL for `raw_url`, which may lack a scheme or include an endpoint path."""
    url = raw_url.strip() or DEFAULT_URLS.get(kind, "")
    if "://" not in url:
        # Default to http only for a single-label host name, an IP address, a .local name or the Docker host.
        is_local = re.match(r"([\w-]+(\.local)?|[\d.]+|\[.*\]|host\.docker\.internal)(:\d+)?(/|$)", url)
        url = f"{'http' if is_local else 'https'}://{url}"
    url = url.rstrip("/")
    for route in ("/chat/completions", "/messages", "/models"):
        url = url.removesuffix(route)
    if kind == ServerKind.CLAUDE:
        return url.removesuffix("/v1")
    if kind == ServerKind.OPENROUTER and url.endswith("//openrouter.ai"):
        return f"{url}/api/v1"
    if kind == ServerKind.OLLAMA:
        url = url.removesuffix("/api")
    return url if urlsplit(url).path else f"{url}/v1"
