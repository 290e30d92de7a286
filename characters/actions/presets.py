from typing import Any

from memoryproject.accounts.models import User

from ..formats.containers import dump_json
from ..formats.preset import read_preset, write_preset
from ..formats.values import parse_json_object
from ..models import Preset
from ..prompting.order import build_initial_prompts
from . import rows


def import_preset(owner: User, data: bytes, file_name: str = "") -> tuple[Preset, list[str]]:
    """Import a SillyTavern or choral preset, without a connection. Returns it and notices for the user."""
    fields, notices = read_preset(parse_json_object(data, "This file"))
    fields["name"] = fields["name"] or rows.get_base_name(file_name).stem[:200] or "Imported preset"
    return rows.save_row(Preset(owner=owner), **fields), notices


def export_preset(preset: Preset) -> bytes:
    fields = {field.attname: getattr(preset, field.attname) for field in Preset._meta.fields}
    return dump_json(write_preset(fields), indent=2)


def save_preset(preset: Preset, **changes: Any) -> Preset:
    """Create or update `preset`. A new preset defaults to the built-in role-play prompts."""
    if not preset.pk:
        changes.setdefault("prompts", build_initial_prompts())
    return rows.save_row(preset, **changes)
