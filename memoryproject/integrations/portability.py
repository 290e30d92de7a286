"""The hashes are keyed by this server's secret key, so an export could not use them."""

from memoryproject.accounts.registry import register_erased_model

from .models import ClientChat, Fingerprint

register_erased_model(ClientChat, "integrations.clientchat", title="links to chats in other programs")
register_erased_model(Fingerprint, "integrations.fingerprint", title="hashes of messages from other programs")
