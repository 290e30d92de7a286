from django.db.models import QuerySet

from memoryproject.accounts.registry import (
    ReferenceMapping,
    RestoreContext,
    reference_mappings,
    register_erased_model,
    register_exported_model,
)

from .codex.models import CodexDetail, CodexEntry
from .continuity.models import ContinuityFlag
from .editor.models import Autosave
from .models import (
    CastMember,
    Chapter,
    Charge,
    Feedback,
    LedgerEntry,
    QualityReview,
    Revision,
    Status,
    Story,
    VoiceReview,
)
from .recall.models import BookPassage, SceneMemory
from .recall.ranking import SEARCH_KEY_FIELDS, encode_terms
from .recall.scenes import scenes


def reset_run_state(ids: RestoreContext, stories: list[Story]) -> list[Story]:
    """Mark running stories as idle, because an account import must not call a model."""
    for story in stories:
        if story.working:
            ids.skipped_counts["Runs of stories, since an import calls no model. Start them again"] += 1
            story.status, story.step, story.step_chapter = Status.IDLE, "", None
    return stories


def index_scene_memories(ids: RestoreContext, memories: list[SceneMemory]) -> list[SceneMemory]:
    for memory in memories:
        memory.terms = encode_terms(memory.text)
    return memories


# Ledger entries and reviews are valid only for their source text, so an existing story accepts no new rows.
register_exported_model(
    Story,
    "stories.story",
    archive_names={"includes_planning": "plans"},
    omit=["due_at", "attempts", "fencing_token", "leased_until"],
    before_restore=reset_run_state,
    filter_extensible=QuerySet.none,
)
register_exported_model(Chapter, "stories.chapter", filter_extensible=QuerySet.none)
register_exported_model(CastMember, "stories.castmember")
register_exported_model(
    LedgerEntry, "stories.ledgerentry", archive_names={"previous_checksums": "former", "parsed_offset": "read_to"}
)
register_exported_model(VoiceReview, "stories.voicereview")
register_exported_model(QualityReview, "stories.qualityreview")
register_exported_model(Revision, "stories.revision")
register_exported_model(Feedback, "stories.feedback")
register_exported_model(Charge, "stories.charge", title="costs of story steps")
register_exported_model(CodexEntry, "stories.codexentry", filter_extensible=QuerySet.none)
register_exported_model(CodexDetail, "stories.codexdetail")
register_exported_model(ContinuityFlag, "stories.continuityflag")
register_exported_model(SceneMemory, "stories.scenememory", omit=SEARCH_KEY_FIELDS, before_restore=index_scene_memories)
register_exported_model(Autosave, "stories.autosave", title="autosaved chapters")
register_erased_model(BookPassage, "stories.bookpassage", title="indexed passages of stories")
reference_mappings[scenes.name] = ReferenceMapping(SceneMemory)
