"""Maintain the list of a chapter's earlier texts. No function saves: call them under the story lock."""

from typing import Any

from django.utils import timezone

from .models import Chapter
from .prose import count_words

# In addition to the originals, which may be the only copy of an imported chapter.
MAX_RECENT_VERSIONS = 9


def get_last_version_id(chapter: Chapter) -> int:
    return max((version["id"] for version in chapter.versions), default=chapter.last_deleted_version)


def archive_current_text(chapter: Chapter, new_text: str) -> None:
    if chapter.content not in ("", new_text):
        _add_version(chapter, chapter.content, chapter.written_by)


def archive_draft(chapter: Chapter, new_text: str = "") -> bool:
    """Move the model's unpublished draft to the versions, and return whether there was one that differs."""
    has_draft = chapter.draft.strip() not in ("", chapter.content, new_text)
    if has_draft:
        _add_version(chapter, chapter.draft, chapter.pending.get("written_by", ""), is_draft=True)
    chapter.stage, chapter.draft, chapter.pending = "", "", {}
    return has_draft


def merge_versions(chapter: Chapter, next_chapter: Chapter) -> None:
    """Add the versions of `next_chapter` to those of `chapter`, keeping the original text of both."""
    if not (chapter.versions or next_chapter.versions):
        return
    for part in (chapter, next_chapter):
        if not _find_oldest_text(part.versions):
            archive_current_text(part, "")
        _find_oldest_text(part.versions)["is_original"] = True
    id_offset = get_last_version_id(chapter)
    moved_versions = [
        {"merged_from": next_chapter.label} | version | {"id": version["id"] + id_offset}
        for version in next_chapter.versions
    ]
    chapter.versions = sorted(chapter.versions + moved_versions, key=lambda version: version["replaced_at"])[::-1]


def _find_oldest_text(versions: list[dict[str, Any]]) -> dict[str, Any]:
    return next((version for version in reversed(versions) if not version.get("is_draft")), {})


def _add_version(chapter: Chapter, content: str, written_by: str, **flags: bool) -> None:
    latest = {
        "id": get_last_version_id(chapter) + 1,
        "content": content,
        "words": count_words(content),
        "written_by": written_by,
        "replaced_at": timezone.now().isoformat(),
    }
    versions = [latest | flags, *chapter.versions]
    oldest = _find_oldest_text(versions)
    chapter.versions = [
        version
        for index, version in enumerate(versions)
        if index < MAX_RECENT_VERSIONS or version is oldest or version.get("is_original")
    ]
