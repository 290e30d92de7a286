from django.dispatch import Signal

# Sent with `messages` before the owner confirms their deletion, and with `version` if only that version is deleted.
# A receiver returns a description, such as "2 diary entries", of the rows that `keep_diary` would retain.
deletion_planned = Signal()

# Sent with `version` and `keep_diary` just before one version is deleted and its message stays. The version is no
# longer current, so a receiver handles only the rows that survive Change.CHANGED.
version_deleted = Signal()

# Sent at the end of a fork's transaction with `original`, `fork` and `pairs` of (message, copy). A receiver copies
# the memories of the forked history, which avoids calling a model again.
conversation_forked = Signal()

# Sent with `versions` before they are deleted. A receiver returns a Removal for each memory deleted with them.
versions_deleting = Signal()

# Sent with `owner_id`, `partition_id` and provenance `keys`. A receiver returns (key, RemovedText) for each of those
# sources that is in another partition.
foreign_texts_requested = Signal()

# Sent with `version_ids`. A receiver returns (version id, text) for each memory that one of those replies saved with a
# tool. If such a text reveals a removal, its reply is withdrawn, and the receiver then deletes the memory.
saved_texts_requested = Signal()

# Sent with `project` after its messages are deleted, and before its other rows are.
project_deleting = Signal()
