from characters.models import Character, LoreEntry, Persona, Preset
from tests.support.users import create_page_client


def test_pages_are_accessible_only_to_owner(pages, api, stranger):
    character_url = pages.post("/characters/example").url
    entry, preset = LoreEntry.objects.first(), api.post("/api/presets", {"name": "Mine"}).json()
    detail_paths = [
        character_url,
        f"{character_url}/edit",
        f"{character_url}/export?kind=png",
        f"/presets/{preset['id']}",
    ]
    detail_paths += [entry.get_absolute_url(), entry.book.get_absolute_url(), f"/lorebooks/{entry.book_id}/edit"]
    detail_paths += [f"/api/lorebooks/{entry.book_id}/{part}" for part in ["entries", "export"]]
    list_paths = [
        f"/{resource}{suffix}"
        for resource in ["characters", "lorebooks", "presets", "personas"]
        for suffix in ["", "/new"]
    ]
    assert {pages.get(path).status_code for path in detail_paths + list_paths} == {200}
    assert {create_page_client(stranger).get(path).status_code for path in detail_paths} == {404}
    assert b"Odile" in pages.get("/characters?q=saltmere&tag=mystery").content
    assert b"Odile" not in pages.get("/characters?q=dragon").content
    pages.post(f"{character_url}/delete")
    assert not Character.objects.exists() and not LoreEntry.objects.exists()


def test_new_default_replaces_previous_default(pages, api):
    for name in ["First", "Second"]:
        pages.post("/personas/new", {"name": name, "is_default": "on"})
        api.post("/api/presets", {"name": name, "is_default": True})
    assert Persona.objects.get(is_default=True).name == Preset.objects.get(is_default=True).name == "Second"


def test_admin_lists_each_model(pages, staff):
    pages.post("/characters/example")
    for name in ["character", "cardremainder", "lorebook", "loreentry", "persona", "preset"]:
        assert create_page_client(staff).get(f"/admin/characters/{name}/").status_code == 200


def test_preset_list_shows_and_changes_default(pages, api, stranger):
    preset_id = api.post("/api/presets", {"name": "Mine"}).json()["id"]
    assert b"use the built-in prompts" in pages.get("/presets").content

    assert create_page_client(stranger).post(f"/presets/{preset_id}/use").status_code == 404
    response = pages.post(f"/presets/{preset_id}/use", follow=True)

    assert Preset.objects.get().is_default
    assert b"use the built-in prompts" not in response.content
