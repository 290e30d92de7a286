"""What a rebuild needs from the entry that it replaces, so that threads keep their ids."""

import zlib
from collections.abc import Collection, Mapping

from pydantic import BaseModel

from .entries import JsonObject, LedgerRecord, ThreadChange, apply_corrections
from .names import fold_text
from .threads import TENSION, get_seed_id, get_tension_id, iter_new_threads

MIN_CHECKSUM_SIMILARITY = 0.4


class PreviousThread(BaseModel):
    kind: str
    text: str
    context: str = ""
    quote: str = ""
    people: list[str] = []
    # The chapter's text has not changed, so the thread stays even if the model omits it.
    is_retained: bool = False


class PreviousReading(BaseModel):
    """The threads that a chapter started, by id, and the changes to threads that the rebuild must retain."""

    threads: dict[str, PreviousThread] = {}
    changes: dict[str, ThreadChange] = {}

    def add_entry(self, number: int, data: JsonObject, corrections: JsonObject) -> None:
        extracted, corrected = (
            {thread.id: thread for thread in iter_new_threads(LedgerRecord(number, "", apply_corrections(data, patch)))}
            for patch in ({}, corrections)
        )
        threads = {
            key: PreviousThread(
                kind=thread.kind,
                text=thread.text,
                context=thread.context,
                quote=thread.quote,
                people=thread.people,
                # A correction holds only one tension for each pair, so a merge could overwrite one that the user added.
                is_retained=key in corrected and (key in extracted or thread.kind == TENSION),
            )
            for key, thread in (corrected | extracted).items()
        }
        self.add_reading(PreviousReading(threads=threads, changes=apply_corrections(data, {}).changes))

    def add_reading(self, later: PreviousReading) -> None:
        self.threads = later.threads | self.threads
        for key, change in later.changes.items():
            self.changes[key] = self.changes.get(key, ThreadChange()).combine_with(change)

    def release_threads(self) -> None:
        """Leave it to the model which threads and changes the text still supports."""
        self.changes = {}
        for thread in self.threads.values():
            thread.is_retained = False


def pin_corrected_ids(number: int, data: JsonObject, corrections: JsonObject) -> None:
    """Write the id of each corrected tension and callback seed into `corrections`.

    The default id depends on the chapter's number and the characters' names, both of which can change.
    """
    characters = apply_corrections(data, corrections).characters
    for name, experience_patch in (corrections.get("characters") or {}).items():
        for other, patch in ((experience_patch or {}).get("relationship_shifts") or {}).items():
            if patch and patch.get("unresolved"):
                patch["tension_id"] = get_tension_id(number, name, other, characters[name].relationship_shifts[other])
            if patch and patch.get("callback_seed"):
                patch["seed_id"] = get_seed_id(number, name, other, characters[name].relationship_shifts[other])


def select_removals(corrections: JsonObject) -> JsonObject:
    """Return the part of `corrections` that removes a callback, a secret or a tension."""
    removals = {}
    for section, text_field in {"new_callbacks": "moment", "new_secrets": "secret", "new_tensions": "tension"}.items():
        patches = (corrections.get(section) or {}).items()
        if keys := [key for key, patch in patches if patch is None or not patch.get(text_field, True)]:
            removals[section] = dict.fromkeys(keys)
    return removals


def find_id_by_checksums(text: str, checksums: Mapping[str, list[int]], candidate_ids: Collection[str]) -> str:
    """Return the one of `candidate_ids` whose words are most like those of `text`, or "".

    Only for a rebuild that release 0.1.0 left unfinished: it stored word checksums instead of the threads' text.
    """
    new_checksums = {zlib.crc32(word.encode()) % 65_536 for word in fold_text(text).split() if len(word) >= 3}
    similarities = {
        key: len(new_checksums.intersection(checksums[key])) / (len(new_checksums.union(checksums[key])) or 1)
        for key in candidate_ids
    }
    best_id = max(similarities, key=similarities.__getitem__, default="")
    return best_id if similarities.get(best_id, 0) >= MIN_CHECKSUM_SIMILARITY else ""
