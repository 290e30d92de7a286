from .cards import CardRemainder, Character, Role
from .lorebooks import Lorebook, LoreEntry
from .personas import Persona
from .presets import Preset

__all__ = ["CardRemainder", "Character", "LoreEntry", "Lorebook", "Persona", "Preset", "Role"]
