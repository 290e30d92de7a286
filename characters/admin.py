from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from memoryproject.core.admin import DeletableAdmin, ReadOnlyAdmin

from .actions.characters import delete_character, describe_deletion
from .actions.rows import delete_row
from .models import CardRemainder, Character, Lorebook, LoreEntry, Persona, Preset


@admin.register(Lorebook, Persona, Preset)
class OwnedAdmin(DeletableAdmin):
    list_display = ["id", "owner", "name"]

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        delete_row(obj)


@admin.register(Character)
class CharacterAdmin(OwnedAdmin):
    exclude = ["image", "thumbnail", "archive"]

    def delete_model(self, request: HttpRequest, obj: Character) -> None:
        delete_character(obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        descriptions, *other_results = super().get_deleted_objects(objs, request)
        nested_list: list[Any] = []
        for description, character in zip(descriptions, objs, strict=True):
            nested_list += [description, describe_deletion(character)]
        return nested_list, *other_results


@admin.register(LoreEntry)
class LoreEntryAdmin(OwnedAdmin):
    list_display = ["id", "book", "enabled", "constant"]


admin.site.register(CardRemainder, ReadOnlyAdmin)
