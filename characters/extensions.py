"""Extension points through which higher-level apps add to a character. They register in `AppConfig.ready`."""

from typing import Any, Protocol

from .models import Character


class CardExtension(Protocol):
    """Private data that is stored in another app's tables and exported under `key` in a card's `extensions`."""

    key: str

    def import_value(self, character: Character, value: Any) -> list[str]:
        """Store the imported `value` inside the import's transaction, and return notices for the user.

        `value` is untrusted JSON. Raising an exception rolls the import back.
        """

    def export_value(self, character: Character) -> Any:
        """Return the value for "Export with memories", or None to omit the key."""


card_extensions: dict[str, CardExtension] = {}
tab_labels: dict[str, str] = {}


def register_extension(extension: CardExtension) -> None:
    card_extensions[extension.key] = extension


def register_tab(url_name: str, label: str) -> None:
    """Add a tab. The URL takes the character's id; its template extends characters/base.html with `character`."""
    tab_labels[url_name] = label


def get_private_keys() -> set[str]:
    """Return the extension keys that a shared card omits. The diary's key is private even if it is not registered."""
    return {"choral_memories", *card_extensions}
