from django.db import transaction

from memoryproject.accounts.models import User, lock_account
from memoryproject.core.errors import ApplicationError

from ..formats.values import parse_json_object, read_object, read_text
from ..models import Persona
from . import rows


def get_default_persona(owner_id: int) -> Persona | None:
    """Return the persona for new role-play chats. Each chat stores its own, so a later default does not affect it."""
    return Persona.objects.filter(owner=owner_id, is_default=True).first()


@transaction.atomic
def import_personas(owner: User, data: bytes) -> dict[str, Persona]:
    """Import personas from SillyTavern's settings.json or persona backup, and return them by avatar file name.

    An existing persona with the same name and description is reused, and an existing default is preserved.
    """
    document = parse_json_object(data, "This file")
    user_settings = read_object(document.get("power_user"), "power_user") or document
    if "personas" not in user_settings:
        raise ApplicationError(
            "This file has no personas. Use SillyTavern's settings.json or its backup of personas.", code="no_personas"
        )
    lock_account(owner.pk)
    existing = list(Persona.objects.for_user(owner))
    personas_by_content = {(persona.name, persona.description): persona for persona in existing}
    default_avatar = None if any(persona.is_default for persona in existing) else user_settings.get("default_persona")
    details = read_object(user_settings.get("persona_descriptions"), "persona_descriptions")
    personas = {}
    for avatar, raw_name in read_object(user_settings["personas"], "personas").items():
        name = read_text(raw_name, "A persona's name").strip() or "User"
        persona_details = read_object(details.get(avatar), "A persona")
        description = read_text(persona_details.get("description"), "A persona's description")
        if (name, description) not in personas_by_content:
            fields = {"name": name, "description": description, "is_default": avatar == default_avatar}
            personas_by_content[name, description] = rows.save_row(Persona(owner=owner), **fields)
        personas[avatar] = personas_by_content[name, description]
    return personas
