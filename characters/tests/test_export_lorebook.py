import json

from characters.actions.lorebooks import export_lorebook, import_lorebook, save_entry
from characters.models import LoreEntry

NAMES = ["lamp", "reef", "bell"]
WORLD = {
    "entries": {uid: {"uid": uid, "key": [name], "content": f"The {name}."} for uid, name in enumerate(NAMES)},
    "originalData": {
        "name": "Coast",
        "entries": [
            {"id": uid, "keys": [name], "content": f"The {name}.", "mine": uid} for uid, name in enumerate(NAMES)
        ],
    },
}


def test_export_applies_edits_to_original_data(user):
    book = import_lorebook(user, json.dumps(WORLD).encode(), "coast.json")
    entry_pairs = zip(
        json.loads(export_lorebook(book))["originalData"]["entries"], WORLD["originalData"]["entries"], strict=True
    )
    assert all(exported_entry.items() >= original_entry.items() for exported_entry, original_entry in entry_pairs)

    lamp, reef, _ = book.entries.order_by("pk")
    lamp.delete()
    save_entry(reef, content="The sunken reef.")
    save_entry(LoreEntry(book=book), keys=["gull"], content="The gull.")

    exported = json.loads(export_lorebook(book))
    original_entries = exported["originalData"]["entries"]
    assert [(entry["content"], entry.get("mine")) for entry in original_entries] == [
        ("The sunken reef.", 1),
        ("The bell.", 2),
        ("The gull.", None),
    ]
    assert [str(entry["id"]) for entry in original_entries] == list(exported["entries"])
