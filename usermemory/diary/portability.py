from characters.models import Character
from conversations.projects.portability import derive_partitions
from memoryproject.accounts.registry import (
    ReferenceMapping,
    reference_mappings,
    register_erased_model,
    register_exported_model,
)

from .models import DiarySchedule, Entry, Job, Source
from .source import diary

register_exported_model(
    Entry,
    "diary.entry",
    title="diary entries",
    ids={"witnesses": Character},
    omit=["partition"],
    after_restore=derive_partitions,
)
register_exported_model(Source, "diary.source", title="sources of diary entries", required_by="entry")
register_exported_model(DiarySchedule, "diary.habit", title="diary habits")
register_erased_model(Job, "diary.job", title="diary jobs")
reference_mappings[diary.name] = ReferenceMapping(Entry)
