from environ import Env

env = Env()

CHAT_CONTEXT_TOKENS = env.int("CHAT_CONTEXT_TOKENS", default=32_000)
CHAT_REPLY_TOKENS = env.int("CHAT_REPLY_TOKENS", default=4_096)

MEMORY_ENABLED = env.bool("MEMORY_ENABLED", default=True)
MEMORY_MAX_RESULTS = env.int("MEMORY_MAX_RESULTS", default=None)
MEMORY_SEARCH_BOTH_TYPES = env.bool("MEMORY_SEARCH_BOTH_TYPES", default=True)
MEMORY_DEADLINE_SECONDS = env.float("MEMORY_DEADLINE_SECONDS", default=1.5)
TIMELINE_TOKENS = env.int("TIMELINE_TOKENS", default=1_500)
DIARY_TOKENS = env.int("DIARY_TOKENS", default=1_500)
# Objects that follow conversations.memory.MemorySource, in the order of their prompt sections.
MEMORY_SOURCES = [
    "usermemory.profile.source.profile",
    "usermemory.diary.source.diary",
    "usermemory.timeline.source.recent_chats",
    "usermemory.timeline.source.due_soon",
    "usermemory.summary.source.summary",
    "usermemory.facts.source.facts",
    "usermemory.timeline.source.dated_facts",
    "usermemory.timeline.source.timeline",
    "stories.recall.scenes.scenes",
    "usermemory.recall.source.documents",
    "usermemory.recall.source.past_messages",
]
# Functions that take a conversations.changes.MessagesChanged, in the order in which they run.
MESSAGE_CHANGE_HANDLERS = [
    "conversations.actions.titles.drop_outdated_titles",
    "conversations.imports.receivers.drop_fingerprints_of_text",
    "usermemory.recall.receivers.handle_messages_changed",
    "usermemory.facts.receivers.handle_messages_changed",
    "usermemory.profile.receivers.handle_messages_changed",
    "usermemory.summary.receivers.handle_messages_changed",
    "usermemory.diary.receivers.handle_messages_changed",
    "usermemory.timeline.receivers.handle_messages_changed",
]
# Functions that take a conversations.projects.changes.PartitionChanged, in the order in which they run.
PARTITION_CHANGE_HANDLERS = [
    "usermemory.recall.index.moves.move_passages",
    "usermemory.learning.scheduling.move_jobs",
    "usermemory.profile.receivers.handle_partition_changed",
    "usermemory.partitions.withdraw_crossing_replies",
    "usermemory.partitions.delete_crossing_facts",
]
