"""Import a changed branch selection as a fork, keeping the previously imported branch."""

from collections.abc import Sequence

from ...actions.chats import fork_conversation
from ...actions.messages import set_current_version
from ...models import Message, Version
from ..formats.parsed import ParsedChat, ParsedLine
from ..history import PreviousImport
from ..models import Import, ImportedChatRecord
from ..report import Report

FORKS_CATEGORY = "Forks, for chats that have moved to another branch"


def resolve_branch(
    job: Import, chat: ParsedChat, previous_imports: Sequence[PreviousImport], report: Report
) -> PreviousImport:
    """Return the imported chat that the selected branch continues, forking if needed. The caller holds the lock."""
    if not previous_imports:
        return PreviousImport()
    for previous in previous_imports:
        if all(map(previous.is_up_to_date, chat.path)):
            return previous
    overlaps = [(previous, len(_list_shared_lines(previous, chat))) for previous in previous_imports]
    if prefixes := [previous for previous, shared_count in overlaps if shared_count == len(previous.messages)]:
        return max(prefixes, key=lambda previous: len(previous.messages))
    closest, _ = max(overlaps, key=lambda overlap: (overlap[0].conversation is not None, overlap[1]))
    return _create_fork(job, chat, closest, report) if closest.conversation else closest


def select_imported_version(message_id: int, index: int) -> None:
    """Select version `index` of a message whose versions all come from imports."""
    versions = Version.objects.filter(message=message_id).select_related("message")
    for version in versions[index : index + 1]:
        if version.message.current_id != version.pk:
            set_current_version(version.message, version)


def _list_shared_lines(previous: PreviousImport, chat: ParsedChat) -> list[ParsedLine]:
    """Return the common prefix of both paths, including the line at which they diverge."""
    for index, line in enumerate(chat.path):
        if line.key not in previous.messages:
            return chat.path[:index]
        if previous.has_different_selection(line):
            return chat.path[: index + 1]
    return chat.path


def _create_fork(job: Import, chat: ParsedChat, previous: PreviousImport, report: Report) -> PreviousImport:
    shared_lines, forked = _list_shared_lines(previous, chat), PreviousImport()
    messages = Message.objects.filter(owner=job.owner_id, conversation=previous.conversation).order_by("position")
    if not (last_message := messages.filter(pk__in=[previous.messages[line.key] for line in shared_lines]).last()):
        return forked
    fork = fork_conversation(last_message)
    copy_ids = fork.messages.order_by("position").values_list("pk", flat=True)
    copies = dict(zip(messages.values_list("pk", flat=True), copy_ids, strict=False))
    record = ImportedChatRecord(owner_id=job.owner_id, job=job, conversation=fork, chat=forked.chat, keys=chat.keys)
    for line in shared_lines:
        # A deleted message has no copy. Keeping its id marks the line as deleted in the fork too.
        pk, selected_indexes = previous.messages[line.key], previous.selected_indexes.get(line.key, [line.selected])
        record.append_line(line, copies.get(pk, pk), previous.version_counts[line.key], selected_indexes[-1])
    record.save()
    forked.add_record(record)
    job.conversations += 1
    report.added[FORKS_CATEGORY] += 1
    return forked
