from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from .api.characters import CharacterViewSet
from .api.lorebooks import LorebookViewSet, LoreEntryViewSet
from .api.presets import PersonaViewSet, PresetViewSet
from .models import Lorebook, Persona, Preset
from .views import characters, lorebooks, presets
from .views.editing import delete_owned_row

router = SimpleRouter(trailing_slash=False)
router.register("api/characters", CharacterViewSet)
router.register("api/lorebooks", LorebookViewSet)
router.register(r"api/lorebooks/(?P<book_id>\d{1,18})/entries", LoreEntryViewSet)
router.register("api/presets", PresetViewSet)
router.register("api/personas", PersonaViewSet)

urlpatterns = [
    path("characters", characters.character_list, name="characters"),
    path("characters/new", characters.edit_character, name="new_character"),
    path("characters/example", characters.add_example, name="add_example"),
    path("characters/tokens", characters.count_tokens, name="count_tokens"),
    path("characters/<int:pk>", characters.character_detail, name="character"),
    path("characters/<int:pk>/edit", characters.edit_character, name="edit_character"),
    path("characters/<int:pk>/export", characters.export_character, name="export_character"),
    path("characters/<int:pk>/lorebook", characters.open_book, name="character_book"),
    path("characters/<int:pk>/delete", characters.delete_character, name="delete_character"),
    path("characters/<int:pk>/avatar", characters.character_avatar, name="character_avatar"),
    path("lorebooks", lorebooks.lorebook_list, name="lorebooks"),
    path("lorebooks/new", lorebooks.edit_lorebook, name="new_lorebook"),
    path("lorebooks/<int:pk>", lorebooks.lorebook_detail, name="lorebook"),
    path("lorebooks/<int:pk>/edit", lorebooks.edit_lorebook, name="edit_lorebook"),
    path("lorebooks/<int:pk>/delete", delete_owned_row, {"model": Lorebook}, name="delete_lorebook"),
    path("lorebooks/<int:book_id>/entries/new", lorebooks.edit_entry, name="new_lore_entry"),
    path("lorebooks/<int:book_id>/entries/<int:pk>", lorebooks.edit_entry, name="lore_entry"),
    path("lorebooks/<int:book_id>/entries/<int:pk>/delete", lorebooks.delete_entry, name="delete_lore_entry"),
    path("presets", presets.preset_list, name="presets"),
    path("presets/new", presets.edit_preset, name="new_preset"),
    path("presets/<int:pk>", presets.edit_preset, name="preset"),
    path("presets/<int:pk>/use", presets.use_preset, name="use_preset"),
    path("presets/<int:pk>/delete", delete_owned_row, {"model": Preset}, name="delete_preset"),
    path("personas", presets.persona_list, name="personas"),
    path("personas/new", presets.edit_persona, name="new_persona"),
    path("personas/<int:pk>", presets.edit_persona, name="persona"),
    path("personas/<int:pk>/delete", delete_owned_row, {"model": Persona}, name="delete_persona"),
    re_path(
        r"^api/characters/(?P<pk>\d{1,18})/card\.(?P<kind>png|json|charx)$",
        CharacterViewSet.as_view({"get": "export_card"}),
        name="card",
    ),
    *router.urls,
]
