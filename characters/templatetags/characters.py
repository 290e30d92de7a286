from typing import Any

from django import template

from memoryproject.accounts.models import User

from ..extensions import tab_labels
from ..models import Persona

register = template.Library()


@register.simple_tag
def character_tabs() -> list[tuple[str, str]]:
    return [("character", "About"), ("edit_character", "Edit"), *tab_labels.items()]


@register.inclusion_tag("characters/persona_choice.html")
def persona_choice(user: User, form: str) -> dict[str, Any]:
    """Render the persona selector. Greetings contain the user's name, so it is chosen before the chat starts."""
    personas = list(Persona.objects.for_user(user).only("name", "is_default").order_by("name"))
    default_name = next((persona.name for persona in personas if persona.is_default), user.first_name or user.username)
    return {
        "form": form,
        "default_name": default_name,
        "other_personas": [persona for persona in personas if not persona.is_default],
    }
