"""Convert a model's notes on a chapter to a ledger entry, dropping names that the chapter does not contain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..prompts.outputs import CharacterNotes, LedgerNotes, Newcomer, ShiftNotes
from ..quotes import QuoteFinder
from .entries import (
    MAX_TEXT_LENGTH,
    ChapterLedger,
    CharacterExperience,
    LedgerRecord,
    NewCallback,
    NewSecret,
    NewTension,
    RelationshipShift,
    ThreadChange,
    compute_id,
)
from .names import CAST_ID, MAX_NAME_LENGTH, CastIndex, contains_phrase, fold_text, is_named_in
from .previous import PreviousReading, find_id_by_checksums
from .threads import CALLBACK, SECRET, STATUSES, TENSION, Thread, iter_new_threads


def clean_text(text: str, max_length: int = MAX_TEXT_LENGTH) -> str:
    return " ".join(text.split())[:max_length]


@dataclass
class EntryBuilder:
    """Accumulates notes in `entry`.

    `threads` are those that the prompt numbered: the earlier chapters', then this chapter's from `previous`.
    """

    salt: str
    text: str
    cast: CastIndex
    threads: Sequence[Thread]
    entry: ChapterLedger
    previous: PreviousReading = field(default_factory=PreviousReading)
    previous_checksums: Mapping[str, list[int]] = field(default_factory=dict)
    newcomers: dict[str, Newcomer] = field(default_factory=dict)

    @cached_property
    def folded_text(self) -> str:
        return fold_text(self.text)

    @cached_property
    def quotes(self) -> QuoteFinder:
        return QuoteFinder(self.text)

    def add_notes(self, notes: LedgerNotes) -> None:
        for newcomer in notes.new_cast:
            self._register_character(newcomer)
        for character in notes.characters:
            if not self.cast.resolve_reference(character.name):
                self._register_character(Newcomer(name=character.name, aliases=[], description=""))
        for character in notes.characters:
            self._add_experience(character)
        entry, group = self.entry, self.entry.group_dynamics
        entry.summary = self.clean_note(f"{entry.summary} {notes.summary}")
        group.overall_tension = self.clean_note(notes.overall_tension) or group.overall_tension
        group.power_balance = self.clean_note(notes.power_balance) or group.power_balance
        group.unspoken_things = self._merge_unique(group.unspoken_things, notes.unspoken_things)
        self._add_new_threads(notes)
        self._add_thread_changes(notes)

    def add_retained_threads(self) -> None:
        """Add the threads and changes of an unchanged text that the model has omitted. Call it after the last notes."""
        entry, used_ids = self.entry, self._list_used_ids()
        for key, thread in self.previous.threads.items():
            if thread.is_retained and thread.kind == SECRET:
                secret = entry.new_secrets.setdefault(key, NewSecret(secret=thread.text, quote=thread.quote))
                secret.known_by = self._merge_unique(secret.known_by, thread.people)
            elif thread.is_retained and thread.kind == CALLBACK and key not in used_ids:
                entry.new_callbacks[key] = NewCallback(moment=thread.text, context=thread.context)
            elif thread.is_retained and key not in used_ids:
                entry.new_tensions[key] = NewTension(tension=thread.text, between=thread.people)
        for key, change in self.previous.changes.items():
            entry.changes[key] = change.combine_with(entry.changes.get(key, ThreadChange()))

    def clean_note(self, text: str) -> str:
        """Normalize `text`, and replace any cast id in it with the name, unless the chapter uses such a code itself."""
        is_literal = any(code in self.text for code in CAST_ID.findall(text))
        return clean_text(text if is_literal else self.cast.replace_ids(text))

    def resolve_people(self, references: Sequence[str]) -> list[str]:
        """Return the name of each of `references` that is in the cast or in the chapter."""
        names = (
            self.cast.resolve_reference(reference)
            or (clean_text(reference, MAX_NAME_LENGTH) if is_named_in(reference, self.folded_text) else "")
            for reference in references
        )
        return list(dict.fromkeys(filter(None, names)))

    def _register_character(self, newcomer: Newcomer) -> None:
        name = clean_text(newcomer.name, MAX_NAME_LENGTH)
        names = [name, *(clean_text(alias, MAX_NAME_LENGTH) for alias in newcomer.aliases)]
        match = self.cast.find_exact(name)
        # Relatives share aliases, so a declared newcomer matches an alias only if the user has confirmed it.
        is_same_person = self.cast.find_by_name(name) or match in self.cast.edited_names
        member = (
            self.cast.find_by_id(f"{newcomer.id} {name}")
            or self.cast.find_by_name(newcomer.id)
            or (match if is_same_person else None)
        )
        is_mentioned = any(is_named_in(candidate, self.folded_text) for candidate in names)
        if not (member or (is_mentioned and fold_text(name))):
            return
        member = member or name
        aliases = [
            alias
            for alias in dict.fromkeys(names)
            if alias != member and is_named_in(alias, self.folded_text) and contains_phrase(self.folded_text, alias)
            if not self.cast.find_exact(alias)
        ]
        self.cast.add_member(member, aliases)
        if (declared_id := CAST_ID.fullmatch(newcomer.id.strip())) and declared_id[0] not in self.cast.names_by_id:
            # The model has made up an id for the newcomer, and uses it in its other notes.
            self.cast.names_by_id[declared_id[0]] = member
        registered = self.newcomers.setdefault(member, Newcomer(name=member, aliases=[], description=""))
        registered.aliases += aliases
        registered.description = registered.description or self.clean_note(newcomer.description)

    def _add_experience(self, notes: CharacterNotes) -> None:
        if not (name := self.cast.resolve_reference(notes.name)):
            return
        experience = self.entry.characters.setdefault(name, CharacterExperience())
        experience.emotional_state = self.clean_note(notes.emotional_state) or experience.emotional_state
        experience.chapter_experience = self.clean_note(f"{experience.chapter_experience} {notes.chapter_experience}")
        experience.private_thoughts = self.clean_note(notes.private_thoughts) or experience.private_thoughts
        experience.new_knowledge = self._merge_unique(experience.new_knowledge, notes.new_knowledge)
        for shift_notes in notes.relationship_shifts:
            for other in set(self.resolve_people([shift_notes.toward])) - {name}:
                shift = experience.relationship_shifts.setdefault(other, RelationshipShift())
                self._update_shift(shift, shift_notes, [name, other])

    def _update_shift(self, shift: RelationshipShift, notes: ShiftNotes, pair: list[str]) -> None:
        shift.direction, shift.detail = notes.direction, self.clean_note(notes.detail) or shift.detail
        # A later segment of a long chapter may give the pair a second tension or seed. The first keeps its id.
        if tension := self.clean_note(notes.unresolved):
            key = self._find_previous_id(TENSION, notes.unresolved_number, tension, pair)
            if not shift.unresolved:
                shift.unresolved, shift.tension_id = tension, key or compute_id(self.salt, *pair)
            elif key != shift.tension_id and tension != shift.unresolved:
                key = key or compute_id(self.salt, *pair, tension)
                self.entry.new_tensions[key] = NewTension(tension=tension, between=pair)
        if seed := self.clean_note(notes.callback_seed):
            key = self._find_previous_id(CALLBACK, notes.seed_number, seed, pair) or self._create_id("c", seed)
            if not shift.callback_seed:
                shift.callback_seed, shift.seed_id = seed, key
            elif key != shift.seed_id:
                self.entry.new_callbacks.setdefault(key, NewCallback(moment=seed))

    def _add_new_threads(self, notes: LedgerNotes) -> None:
        earlier_threads = {
            (thread.kind, fold_text(thread.text)): thread
            for thread in self.threads
            if thread.id not in self.previous.threads
        }
        for callback in notes.new_callbacks:
            if (moment := self.clean_note(callback.moment)) and (CALLBACK, fold_text(moment)) not in earlier_threads:
                key = self._find_previous_id(CALLBACK, callback.number, moment) or self._create_id("c", moment)
                new_callback = NewCallback(moment=moment, context=self.clean_note(callback.context))
                self.entry.new_callbacks.setdefault(key, new_callback)
        for secret_notes in notes.new_secrets:
            text, people = self.clean_note(secret_notes.secret), self.resolve_people(secret_notes.known_by)
            if earlier := earlier_threads.get((SECRET, fold_text(text))):
                change = self.entry.changes.setdefault(earlier.id, ThreadChange())
                change.learned_by = self._merge_unique(change.learned_by, people)
            elif text:
                key = self._find_previous_id(SECRET, secret_notes.number, text) or self._create_id("s", text)
                quote = self.quotes.find_text(secret_notes.quote)
                secret = self.entry.new_secrets.setdefault(key, NewSecret(secret=text, quote=quote))
                secret.known_by = self._merge_unique(secret.known_by, people)

    def _find_previous_id(self, kind: str, number: int, text: str, pair: list[str] | None = None) -> str:
        """Return the id that the thread had before the rebuild, or "". Corrections and later chapters refer to it.

        Without the model's `number`, only the same text matches, or the only thread between the same `pair`.
        """
        candidates = {key: thread for key, thread in self.previous.threads.items() if thread.kind == kind}
        if 1 <= number <= len(self.threads) and (key := self.threads[number - 1].id) in candidates:
            return key
        for key, thread in candidates.items():
            if fold_text(thread.text) == fold_text(text) and (kind != TENSION or thread.people == pair):
                return key
        pair_ids = [key for key, thread in candidates.items() if thread.people == pair]
        return pair_ids[0] if len(pair_ids) == 1 and pair_ids[0] not in self._list_used_ids() else ""

    def _create_id(self, prefix: str, text: str) -> str:
        unused_ids = [key for key in self.previous_checksums.keys() - self._list_used_ids() if key.startswith(prefix)]
        legacy_id = find_id_by_checksums(text, self.previous_checksums, unused_ids)
        return legacy_id or prefix + compute_id(self.salt, fold_text(text))

    def _list_used_ids(self) -> set[str]:
        return {thread.id for thread in iter_new_threads(LedgerRecord(0, "", self.entry))}

    def _add_thread_changes(self, notes: LedgerNotes) -> None:
        for update in notes.thread_updates:
            if not 1 <= update.number <= len(self.threads):
                continue
            thread = self.threads[update.number - 1]
            learners = self.resolve_people(update.learned_by) if thread.kind == SECRET else []
            is_valid_status = update.status in STATUSES[thread.kind]
            if is_valid_status or learners:
                change = self.entry.changes.setdefault(thread.id, ThreadChange())
                change.learned_by = self._merge_unique(change.learned_by, learners)
                if is_valid_status and update.status != "shared":
                    change.status, change.context = update.status, self.clean_note(update.context)

    def _merge_unique(self, old: Sequence[str], new: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, [*old, *map(self.clean_note, new)])))
