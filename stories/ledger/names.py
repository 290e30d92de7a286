"""Resolve a cast id or an exact name to a cast member. Relatives share surnames and titles, so those never match."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MAX_NAME_LENGTH = 200
PRONOUNS = {"i", "me", "you", "he", "him", "she", "her", "it", "we", "us", "they", "them", "everyone", "nobody"}
ALIAS_SEPARATOR = " / "
CAST_ID = re.compile(r"\bP\d{1,18}\b")


def fold_text(text: str) -> str:
    """Return the words of `text`, case-folded and without Latin accents or punctuation."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
    return " ".join(re.findall(r"\w+", unaccented))


def format_cast_id(member_id: int) -> str:
    return f"P{member_id}"


class CastIndex:
    """A lookup of cast members. Each of `members` is (id, name, aliases, whether the user has edited it)."""

    def __init__(self, members: Iterable[tuple[int, str, Sequence[str], bool]] = ()) -> None:
        self.names: dict[str, str] = {}
        self.aliases: dict[str, set[str]] = {}
        self.names_by_id: dict[str, str] = {}
        self.edited_names: set[str] = set()
        for member_id, name, aliases, is_edited in members:
            self.names_by_id[format_cast_id(member_id)] = name
            self.add_member(name, aliases)
            if is_edited:
                self.edited_names.add(name)

    def add_member(self, name: str, aliases: Sequence[str] = ()) -> None:
        self.names[fold_text(name)] = name
        for alias in aliases:
            self.aliases.setdefault(fold_text(alias), set()).add(name)

    def find_exact(self, name: str) -> str | None:
        """Return the member named `name`, or the only member with that alias."""
        return self.find_by_name(name) or _get_single(self.aliases.get(_build_key(name), set()))

    def find_by_name(self, reference: str) -> str | None:
        """Return the member whose full name is `reference`, alone or with their aliases as prompts list them."""
        if member := self.names.get(_build_key(reference)):
            return member
        name, *aliases = reference.split(ALIAS_SEPARATOR)
        member = self.names.get(_build_key(name))
        return member if all(member in self.aliases.get(_build_key(alias), ()) for alias in aliases) else None

    def find_by_id(self, reference: str) -> str | None:
        """Return the member whose id occurs in `reference`. Models sometimes add the name, as in "P3 (Ada)"."""
        return self.names_by_id.get(match[0]) if (match := CAST_ID.search(reference)) else None

    def resolve_reference(self, reference: str) -> str | None:
        """Return the member that a model refers to, by id or by an exact name or alias."""
        return self.find_by_id(reference) or self.find_exact(reference)

    def resolve_typed_name(self, name: str) -> str | None:
        """Return the member that the user means: an exact match, or the only name that starts with these words."""
        prefix = f"{fold_text(name)} "
        # “Elena's mother” starts with “Elena” but is a different person.
        matches = {member for key, member in self.names.items() if key.startswith(prefix) and " s " not in key}
        return self.find_exact(name) or _get_single(matches)

    def replace_ids(self, text: str) -> str:
        return CAST_ID.sub(lambda match: self.names_by_id.get(match[0], match[0]), text)


def contains_phrase(folded_text: str, phrase: str) -> bool:
    """Return whether `folded_text`, a result of `fold_text`, contains all the words of `phrase` consecutively."""
    if not (words := fold_text(phrase)):
        return False
    if not words.isascii():
        # Match by substring, because many scripts have no spaces or inflect names.
        return words in folded_text
    if folded_text == words or folded_text.startswith(f"{words} ") or folded_text.endswith(f" {words}"):
        return True
    return f" {words} " in folded_text


def is_named_in(name: str, folded_text: str) -> bool:
    """Return whether the text has the first or last word of `name`. This rejects invented names, and matches nobody."""
    words = fold_text(name).split()
    if not words or " ".join(words) in PRONOUNS:
        return False
    return contains_phrase(folded_text, words[-1]) or (len(words[0]) > 3 and contains_phrase(folded_text, words[0]))


def _build_key(name: str) -> str:
    return fold_text(" ".join(name.split())[:MAX_NAME_LENGTH])


def _get_single(members: set[str]) -> str | None:
    return next(iter(members)) if len(members) == 1 else None
