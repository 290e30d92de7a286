from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from memoryproject.accounts.models import User
from memoryproject.accounts.registry import RestoreContext, register_exported_model
from memoryproject.llm.models import Connection
from memoryproject.llm.routing import load_routes

from .models import CardRemainder, Character, Lorebook, LoreEntry, Persona, Preset
from .prompting.order import Prompt


def keep_existing_default(ids: RestoreContext, rows: list[Any]) -> list[Any]:
    """Clear `is_default` on the restored `rows` if the account already has a default."""
    if type(rows[0]).objects.filter(owner=ids.owner, is_default=True).exists():
        for row in rows:
            row.is_default = False
    return rows


def add_connection_names(owner: User, presets: list[dict[str, Any]]) -> None:
    connection_ids = dict(Preset.objects.for_user(owner).values_list("pk", "connection_id"))
    names = dict(Connection.objects.values_list("pk", "name"))
    for preset in presets:
        preset["connection"] = names.get(connection_ids[preset["id"]] or 0, "")


def resolve_connections(ids: RestoreContext, presets: list[Any]) -> None:
    """Match each preset's connection by name, only among those that the preset editor offers."""
    names_by_id = {model.connection_id: model.source for model in load_routes().offered if model.connection_id}
    for preset in (preset for preset in presets if preset.connection):
        matching_ids = [pk for pk, name in names_by_id.items() if name.casefold() == preset.connection.casefold()]
        if len(matching_ids) == 1:
            preset.connection_id = matching_ids[0]
        else:
            subject = f"Presets' choice of the connection “{preset.connection[:100]}”"
            ids.skipped_counts[f"{subject}, since only staff make connections. They use the chat model"] += 1


def prepare_restored_presets(ids: RestoreContext, presets: list[Preset]) -> list[Preset]:
    prompts_adapter = TypeAdapter(list[Prompt])
    for preset in presets:
        preset.prompts = [asdict(prompt) for prompt in prompts_adapter.validate_python(preset.prompts)]
    resolve_connections(ids, presets)
    return keep_existing_default(ids, presets)


register_exported_model(Character, "characters.character")
register_exported_model(CardRemainder, "characters.cardremainder", title="imported cards' other data")
register_exported_model(Lorebook, "characters.lorebook")
register_exported_model(LoreEntry, "characters.loreentry")
register_exported_model(Persona, "characters.persona", before_restore=keep_existing_default)
register_exported_model(
    Preset,
    "characters.preset",
    omit=["connection_id"],
    extra={"connection": "The name of its connection."},
    before_export=add_connection_names,
    before_restore=prepare_restored_presets,
)
