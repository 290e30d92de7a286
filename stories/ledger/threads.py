"""Track callbacks, secrets and tensions from the chapter that starts them to the chapter that closes them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from .entries import CallbackStatus, LedgerRecord, RelationshipShift, ThreadChange, compute_id
from .names import fold_text

CALLBACK, SECRET, TENSION = "callback", "secret", "tension"
STATUSES: dict[str, tuple[str, ...]] = {
    CALLBACK: get_args(CallbackStatus),
    SECRET: ("revealed",),
    TENSION: ("resolved",),
}
CLOSED_STATUSES = {"used", "expired", "revealed", "resolved"}


@dataclass
class Thread:
    id: str
    kind: str
    source_chapter: int
    text: str
    status: str
    context: str = ""
    # For a secret, the characters who know it. For a tension or a callback seed, its subject and its target.
    people: list[str] = field(default_factory=list)
    history: dict[int, str] = field(default_factory=dict)
    # What later chapters said about it, by chapter number. `context` stays as the first chapter gave it.
    later_contexts: dict[int, str] = field(default_factory=dict)
    quote: str = ""

    @property
    def is_open(self) -> bool:
        return self.status not in CLOSED_STATUSES

    @property
    def last_chapter(self) -> int:
        return max(self.history, default=self.source_chapter)

    @property
    def latest_context(self) -> str:
        return self.later_contexts.get(self.last_chapter, "")

    def is_known_to(self, name: str) -> bool:
        """Return whether `name` knows this secret. Everyone knows a revealed secret."""
        return not self.is_open or name in self.people

    def format_summary(self) -> str:
        source = f"ch. {self.source_chapter}"
        if self.kind == CALLBACK:
            latest = self.latest_context and f"[ch. {self.last_chapter}: {self.latest_context}]"
            return " ".join(filter(None, [f"{self.text} ({source}, {self.status})", self.context, latest]))
        if self.kind == TENSION:
            return f"{' toward '.join(self.people)} ({source}): {self.text}"
        visibility = f"known only to {', '.join(self.people) or 'the reader'}" if self.is_open else "now in the open"
        return f"{self.text} ({source}; {visibility})"


def build_threads(records: Iterable[LedgerRecord]) -> list[Thread]:
    """Return the state of every thread after `records`, oldest first."""
    threads: dict[str, Thread] = {}
    tensions: dict[tuple[str, ...], Thread] = {}
    # After a move, a chapter can teach a secret before the chapter that starts its thread.
    early_learners: dict[str, list[str]] = defaultdict(list)
    for record in records:
        number, unapplied_changes = record.number, {}
        for key, change in record.entry.changes.items():
            if key in threads:
                _apply_change(threads[key], change, number)
            else:
                unapplied_changes[key] = change
        for key, secret in record.entry.new_secrets.items():
            if key in threads and secret.known_by and not secret.secret:
                # A split has separated this correction from the half that starts the thread.
                threads[key].people = list(secret.known_by)
        for thread in iter_new_threads(record):
            if existing := threads.get(thread.id):
                existing.text = thread.text
                _apply_change(existing, ThreadChange(learned_by=thread.people), number)
                continue
            if thread.kind == TENSION:
                duplicate = tensions.get(tension_key := (*thread.people, fold_text(thread.text)))
                if duplicate and duplicate.is_open:
                    duplicate.history[number] = duplicate.status
                    continue
                tensions[tension_key] = thread
            thread.history[number] = thread.status
            threads[thread.id] = thread
            if learners := early_learners.pop(thread.id, None):
                _apply_change(thread, ThreadChange(learned_by=learners), number)
        # A merged chapter can start a thread and also close it.
        for key, change in unapplied_changes.items():
            if key in threads:
                _apply_change(threads[key], change, number)
            else:
                early_learners[key] += change.learned_by
    return list(threads.values())


def filter_by_kind(threads: Iterable[Thread], kind: str) -> list[Thread]:
    return [thread for thread in threads if thread.kind == kind]


def get_latest_relationships(records: Iterable[LedgerRecord]) -> dict[tuple[str, str], tuple[int, RelationshipShift]]:
    """Map each (name, other) pair to its latest relationship shift and that shift's chapter number."""
    return {
        (name, other): (record.number, shift)
        for record in records
        for name, experience in record.entry.characters.items()
        for other, shift in experience.relationship_shifts.items()
    }


def get_latest_feelings(records: Iterable[LedgerRecord]) -> dict[str, tuple[int, str]]:
    return {
        name: (record.number, experience.emotional_state)
        for record in records
        for name, experience in record.entry.characters.items()
        if experience.emotional_state
    }


def get_tension_id(number: int, name: str, other: str, shift: RelationshipShift) -> str:
    return shift.tension_id or compute_id(number, name, other)


def get_seed_id(number: int, name: str, other: str, shift: RelationshipShift) -> str:
    return shift.seed_id or f"c{compute_id(get_tension_id(number, name, other, shift))}"


def iter_new_threads(record: LedgerRecord) -> Iterator[Thread]:
    number, entry = record.number, record.entry
    for key, callback in entry.new_callbacks.items():
        if callback.moment:
            yield Thread(key, CALLBACK, number, callback.moment, callback.status, callback.context)
    for key, secret in entry.new_secrets.items():
        if secret.secret:
            yield Thread(key, SECRET, number, secret.secret, "kept", people=list(secret.known_by), quote=secret.quote)
    for key, tension in entry.new_tensions.items():
        if tension.tension and len(tension.between) == 2:
            yield Thread(key, TENSION, number, tension.tension, "unresolved", people=list(tension.between))
    moments = {callback.moment for callback in entry.new_callbacks.values()}
    for name, experience in entry.characters.items():
        for other, shift in experience.relationship_shifts.items():
            if shift.unresolved:
                key = get_tension_id(number, name, other, shift)
                yield Thread(key, TENSION, number, shift.unresolved, "unresolved", people=[name, other])
            if (seed := shift.callback_seed) and seed not in moments:
                moments.add(seed)
                key, context = get_seed_id(number, name, other, shift), f"{name} and {other}"
                yield Thread(key, CALLBACK, number, seed, "planted", context, people=[name, other])


def _apply_change(thread: Thread, change: ThreadChange, number: int) -> None:
    learners = [
        name for name in dict.fromkeys(change.learned_by) if thread.kind == SECRET and name not in thread.people
    ]
    if change.status in STATUSES[thread.kind]:
        thread.status = change.status
        if change.context:
            thread.later_contexts[number] = change.context
    elif not learners:
        return
    thread.people += learners
    thread.history[number] = thread.status
