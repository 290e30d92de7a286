"""The banner that `serve` prints once the web server is ready."""

from django.conf import settings
from django.http.request import validate_host

from memoryproject import addresses
from memoryproject.accounts.actions import get_setup_path
from memoryproject.embedded.application import LOOPBACK_BY_WILDCARD
from memoryproject.llm.routing import describe_hosts


def build_banner() -> str:
    path = get_setup_path()
    local_url, *network_urls = (origin + (path or "/") for origin in _list_origins())
    lines = [
        "memoryproject is running. " + ("Make the first account here:" if path else "Open it here:"),
        f"\n    {local_url}\n",
        *(f"From another device on this network: {url}" for url in network_urls),
        describe_model_hosts(),
        f"Data and logs are in {settings.DATA_DIR}. Stop with Ctrl-C.",
    ]
    return "\n".join(lines)


def describe_model_hosts() -> str:
    return f"Text goes to {describe_hosts()}."


def _list_origins() -> list[str]:
    bind, primary_host = settings.BIND, settings.ALLOWED_HOSTS[0].lstrip(".")
    if settings.SECURE_SSL_REDIRECT:
        return [f"https://{primary_host}"]
    hosts = [addresses.format_url_host(LOOPBACK_BY_WILDCARD.get(bind, bind))]
    if bind in addresses.FAMILIES_BY_WILDCARD:
        hosts += addresses.list_reachable_hosts(bind)[:1]
    allowed_hosts = [host for host in hosts if validate_host(host, settings.ALLOWED_HOSTS)]
    return [f"http://{host}:{settings.PORT}" for host in allowed_hosts or [primary_host]]
