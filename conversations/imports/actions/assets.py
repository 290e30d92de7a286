"""Import cards, lorebooks, presets and personas, and resolve the references that chats make to them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import models, transaction

from characters.actions.cards import import_card
from characters.actions.characters import create_character
from characters.actions.lorebooks import import_lorebook
from characters.actions.personas import import_personas
from characters.actions.presets import import_preset, save_preset
from characters.formats.values import parse_json_object
from characters.models import Character, Lorebook, Persona, Preset
from memoryproject.accounts.archives import Archive
from memoryproject.accounts.registry import get_label
from memoryproject.core.errors import ApplicationError

from ..formats.parsed import SkippedItem, Speaker, compute_fingerprint, extract_digits, strip_extension
from ..formats.values import parse_list, parse_mapping
from ..formats.zip_archive import Asset
from ..models import Import, ImportedRowRecord
from ..report import Report

ASSET_MODELS: dict[str, Any] = {"card": Character, "lorebook": Lorebook, "preset": Preset}
ALREADY_IMPORTED_CATEGORY = "Cards, lorebooks and presets that you have, or had deleted"
DEFAULT_CHARACTER_NAME = "Unnamed character"


class AssetRegistry:
    """The assets of one account, by file name. Callers must hold the account's lock."""

    def __init__(self, job: Import, report: Report) -> None:
        self.job, self.owner, self.report = job, job.owner, report
        self.ids: dict[int, int] = {}
        self.created_keys: set[int] = set()  # The keys of the rows that this import created.
        for record in ImportedRowRecord.objects.for_user(job.owner).filter(source=""):
            self.ids |= zip(record.keys, record.ids, strict=False)
            self.created_keys.update(record.keys if record.job_id == job.pk and record.is_created else ())
        self.clear_cache()

    def clear_cache(self) -> None:
        """Drop cached characters, because the owner may have deleted one since the last batch."""
        self._characters: list[tuple[int, str, str]] | None = None
        self._speaker_cache: dict[Speaker, tuple[int, str]] = {}

    def resolve_character(self, speaker: Speaker) -> tuple[int, str]:
        """Return the character's id and name, creating a placeholder so that role-play is never an assistant chat."""
        if speaker not in self._speaker_cache:
            self._speaker_cache[speaker] = self._match_character(speaker) or self._create_placeholder(speaker)
        return self._speaker_cache[speaker]

    def resolve_character_ids(self, speakers: Iterable[Speaker]) -> list[int]:
        return list(dict.fromkeys(self.resolve_character(speaker)[0] for speaker in speakers))

    def find_row_id(self, model: Any, name: Any) -> int | None:
        """Return the id of the `model` row that was imported from the file `name`, if it still exists."""
        pk = self.ids.get(_compute_asset_key(model, name)) if name else None
        return pk if pk and model.objects.for_user(self.owner).filter(pk=pk).exists() else None

    def add_asset(self, asset: Asset, archive: Archive) -> None:
        name, member = asset.path.stem, archive.members[asset.path]
        fallback_key = compute_fingerprint(asset.kind, member.date_time, member.file_size)
        try:
            with transaction.atomic():
                if asset.kind == "settings":
                    self._apply_settings(parse_json_object(archive.read(asset.path), "This file"))
                elif self._is_imported(asset, fallback_key):
                    self.report.left_out[ALREADY_IMPORTED_CATEGORY] += 1
                else:
                    self._record_row(self._import_asset(asset, archive), name, fallback_key)
        except ApplicationError as error:
            self.report.add_skipped(SkippedItem(str(asset.path), str(error)))

    def _import_asset(self, asset: Asset, archive: Archive) -> models.Model:
        data = archive.read(asset.path)
        if asset.kind == "lorebook":
            return import_lorebook(self.owner, data, asset.path.name)
        if asset.kind == "preset":
            return import_preset(self.owner, data, asset.path.name)[0]
        return import_card(self.owner, data, asset.path.name, beside=asset.sibling_cards)[0]

    def _is_imported(self, asset: Asset, fallback_key: int) -> bool:
        if _compute_asset_key(ASSET_MODELS[asset.kind], asset.path.stem) in self.ids or fallback_key in self.ids:
            return True
        cards = Character.objects.for_user(self.owner).filter(remainder__isnull=False)
        return asset.kind == "card" and cards.filter(source_name=asset.path.name).exists()

    def _record_row(
        self, row: Any, name: str, fallback_key: int = 0, is_created: bool = True, category: str = ""
    ) -> None:
        key, fallback_keys = _compute_asset_key(type(row), name), [fallback_key] if fallback_key else []
        table = get_label(type(row))
        self.job.rows.create(table=table, keys=[key], fallback_keys=fallback_keys, ids=[row.pk], is_created=is_created)
        self.ids[key] = row.pk
        if is_created:
            self.created_keys.add(key)
            self.report.added[category or str(row._meta.verbose_name_plural).capitalize()] += 1

    def _find_created_row(self, model: Any, name: Any) -> Any:
        """Return the row only if this import created it, so that a re-import overrides none of the user's settings."""
        pk = self.ids[_compute_asset_key(model, name)] if _compute_asset_key(model, name) in self.created_keys else None
        return model.objects.for_user(self.owner).filter(pk=pk).first()

    def _apply_settings(self, document: Mapping[str, Any]) -> None:
        power_user = parse_mapping(document.get("power_user"), "power_user")
        personas = parse_mapping(power_user.get("personas"), "personas")
        fallback_keys, new_personas = {}, {}
        for index, avatar_name in enumerate(personas):
            fallback_keys[avatar_name] = compute_fingerprint("persona", extract_digits(avatar_name) or index)
            if _compute_asset_key(Persona, avatar_name) not in self.ids and fallback_keys[avatar_name] not in self.ids:
                new_personas[avatar_name] = personas[avatar_name]
        if new_personas:
            existing_ids = set(Persona.objects.for_user(self.owner).values_list("pk", flat=True))
            imported = import_personas(self.owner, json.dumps({**power_user, "personas": new_personas}).encode())
            for avatar_name, persona in imported.items():
                self._record_row(persona, avatar_name, fallback_keys[avatar_name], persona.pk not in existing_ids)
        world_info = parse_mapping(document.get("world_info_settings"), "world_info_settings") or document
        self._link_lorebooks(world_info["world_info"] if isinstance(world_info.get("world_info"), dict) else {})
        api_settings = parse_mapping(document.get("oai_settings"), "oai_settings")
        preset = self._find_created_row(Preset, api_settings.get("preset_settings_openai"))
        is_active = preset and document.get("main_api", "openai") == "openai"
        if is_active and not Preset.objects.for_user(self.owner).filter(is_default=True).exists():
            save_preset(preset, is_default=True)

    def _link_lorebooks(self, world_info: Mapping[str, Any]) -> None:
        for name in parse_list(world_info.get("globalSelect"), "globalSelect"):
            if lorebook := self._find_created_row(Lorebook, name):
                Lorebook.objects.filter(pk=lorebook.pk).update(everywhere=True)
        for link in (parse_mapping(value, "charLore") for value in parse_list(world_info.get("charLore"), "charLore")):
            for name in parse_list(link.get("extraBooks"), "extraBooks"):
                lorebook = self._find_created_row(Lorebook, name)
                if lorebook and (card_id := self.find_row_id(Character, link.get("name", ""))):
                    lorebook.characters.add(card_id)

    def _match_character(self, speaker: Speaker) -> tuple[int, str] | None:
        if self._characters is None:
            rows = Character.objects.for_user(self.owner).order_by("-pk").values_list("pk", "name", "source_name")
            self._characters = [(pk, name, strip_extension(file)) for pk, name, file in rows]
        speaker_name = (speaker.name or speaker.card or DEFAULT_CHARACTER_NAME).casefold()
        card_matches = [row for row in self._characters if speaker.card and row[2] == speaker.card]
        by_both = (row for row in card_matches if row[1].casefold() == speaker_name)
        # Skip a placeholder named after neither: a directory such as chats/old only looks like a card's directory.
        by_card = (
            row
            for row in card_matches
            if not speaker.name
            or _compute_asset_key(Character, f"bare {row[0]}") not in self.created_keys
            or any(name in speaker.card.casefold() for name in (speaker_name, row[1].casefold()))
        )
        # Two cards in a data directory can share a name, so skip a character imported from a different card file.
        by_name = (
            row
            for row in self._characters
            if row[1].casefold() == speaker_name
            and not (speaker.card and row[2] and _compute_asset_key(Character, row[2]) in self.ids)
        )
        return next((row[:2] for rows in (by_both, by_card, by_name) for row in rows), None)

    def _create_placeholder(self, speaker: Speaker) -> tuple[int, str]:
        name, card = (speaker.name or speaker.card or DEFAULT_CHARACTER_NAME)[:200], speaker.card[:250]
        character = create_character(self.owner, name, source_name=card and f"{card}.png")
        self._record_row(character, f"bare {character.pk}", category="Characters without a card")
        assert self._characters is not None
        self._characters.insert(0, (character.pk, name, card))
        return character.pk, name


def _compute_asset_key(model: Any, name: Any) -> int:
    return compute_fingerprint(get_label(model), name)
