"""Selects the lorebook entries that are included in a prompt."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import takewhile

from memoryproject.llm.tokens import estimate_tokens

from ..models import LoreEntry
from .keys import KeyIndex, KeyMatcher
from .lore_index import DEFAULT_SCAN_DEPTH, LoreIndex
from .macros import MacroExpander

MAX_CONTEXT_FRACTION = 0.25
_SHARED_BUDGET = None  # The key, among book ids, of the token budget that all books share.


@dataclass
class ActivatedEntry:
    """An activated entry. It contains user text, so persist only `entry.pk`, `cause`, `key_index` and `dropped`."""

    entry: LoreEntry
    cause: str  # "constant", "sticky", "key", or "recursion" if the key occurred in another entry's text.
    key_index: int | None = None  # Index into `entry.keys`.
    drop_reason: str = ""  # Why it was excluded: "budget", "group", "probability", or "unplaced" by the preset.
    text: str = ""
    is_stable: bool = False  # Whether every turn includes it with the same text.

    @property
    def key(self) -> str:
        return "" if self.key_index is None else self.entry.keys[self.key_index]


class LoreScanner:
    """Activates entries for one turn. Each round also scans the text of the entries that earlier rounds included.

    `prioritize_stable` spends the budget on stable entries first, so that they are not evicted in only some turns.
    """

    def __init__(self, lore_index: LoreIndex, expander: MacroExpander, prioritize_stable: bool) -> None:
        self.lore_index, self.expander, self.prioritize_stable = lore_index, expander, prioritize_stable
        self.context = expander.context
        self.message_count = self.context.message_count
        self.activations: list[ActivatedEntry] = []
        self.matcher = KeyMatcher()
        # Maps an entry id to the message counts [activated at, sticky until, cooldown until].
        self.timed_effects = {
            entry_id: list(counts)
            for entry_id, counts in self.context.timed_effects.items()
            if counts[0] < self.message_count < counts[2]
        }
        self._used_tokens: Counter[int | None] = Counter()
        self._exhausted_budgets: set[int | None] = set()
        self._resolved_groups: set[str] = set()
        self._key_index = KeyIndex(lore_index.keys)
        self._recursion_text = ""
        self._scan_text_cache: dict[tuple[int, bool], tuple[str, str]] = {}

    def scan_entries(self) -> None:
        if not self.lore_index.keys:
            return
        chat_text, _ = self._get_scan_text(self.lore_index.depth, include_lore=False)
        candidate_ids = self._key_index.find_candidates(chat_text)
        candidate_ids |= {*self.lore_index.keyless_ids, *self._key_index.unindexed_ids, *map(int, self.timed_effects)}
        fetched_ids: set[int] = set()
        pending: dict[int, LoreEntry] = {}
        level = 0  # The recursion level. Level 0 scans only the chat.
        while True:
            if new_ids := candidate_ids - fetched_ids:
                new_entries = sorted(self.lore_index.fetch_entries(new_ids), key=lambda entry: entry.pk)
                pending |= {entry.pk: entry for entry in new_entries}
                fetched_ids |= new_ids
            candidates = [entry for entry in pending.values() if entry.pk in candidate_ids or self._needs_retest(entry)]
            activations = [activation for entry in candidates if (activation := self._try_activate(entry, level))]
            for activation in activations:
                del pending[activation.entry.pk]
            new_text = self._include_activations(activations)
            next_level = min(
                (entry.delay_until_recursion for entry in pending.values() if entry.delay_until_recursion > level),
                default=0,
            )
            if _SHARED_BUDGET in self._exhausted_budgets or not (new_text or (next_level and self._recursion_text)):
                return
            level = max(level, 1) if new_text else next_level
            self._recursion_text += new_text
            self._scan_text_cache.clear()
            candidate_ids = self._key_index.find_candidates(new_text)

    def _needs_retest(self, entry: LoreEntry) -> bool:
        """Return whether a later round can activate `entry` even if the new text has none of its indexed keys."""
        return bool(entry.secondary_keys or entry.delay_until_recursion or entry.pk in self._key_index.unindexed_ids)

    def _get_scan_text(self, depth: int, include_lore: bool) -> tuple[str, str]:
        """Return the last `depth` messages as one string, and that string in lowercase."""
        if (depth, include_lore) not in self._scan_text_cache:
            lines = self.context.lines[-depth:] if depth else []
            # SillyTavern prefixes each message with U+0001, and regex keys use that as an anchor.
            text = "\n".join(f"\x01{line.name}: {line.text}" for line in reversed(lines))
            text += self._recursion_text if include_lore else ""
            self._scan_text_cache[depth, include_lore] = text, text.lower()
        return self._scan_text_cache[depth, include_lore]

    def _try_activate(self, entry: LoreEntry, level: int) -> ActivatedEntry | None:
        decorators, _ = _split_decorators(entry.content)
        if self.message_count < entry.delay or "@@dont_activate" in decorators:
            return None
        if counts := self.timed_effects.get(str(entry.pk)):
            if entry.sticky and self.message_count < counts[1]:
                return ActivatedEntry(entry, "sticky")
            if entry.cooldown:
                return None
        if entry.delay_until_recursion > level or (level and entry.exclude_recursion):
            return None
        if entry.constant or "@@activate" in decorators:
            return ActivatedEntry(entry, "constant")
        depths = (entry.scan_depth, entry.book.scan_depth, DEFAULT_SCAN_DEPTH)
        scan_texts = self._get_scan_text(next(depth for depth in depths if depth is not None), include_lore=level > 0)
        case_sensitive, whole_words = bool(entry.case_sensitive), entry.whole_words is not False

        def is_present(key: str) -> bool:
            key = (self.expander.expand_text(key) if "{{" in key or "<" in key else key).strip()
            return bool(key) and self.matcher.matches(key, *scan_texts, case_sensitive, whole_words)

        matches = (index for index, key in enumerate(entry.keys) if self._key_index.may_match(key) and is_present(key))
        if (key_index := next(matches, None)) is None:
            return None
        secondary_matches = [is_present(key) for key in entry.secondary_keys if entry.selective and key.strip()]
        if secondary_matches and not _satisfies_logic(entry.logic, secondary_matches):
            return None
        return ActivatedEntry(entry, "recursion" if level else "key", key_index)

    def _include_activations(self, activations: list[ActivatedEntry]) -> str:
        """Apply inclusion groups, probabilities and budgets. Returns the text to scan recursively."""
        for activation in activations:
            activation.is_stable = activation.cause == "constant" and _is_unconditional(activation.entry)
        activations.sort(key=self._get_sort_key)
        self.activations += activations
        self._resolve_groups(activations)
        new_text = ""
        for activation in activations:
            entry = activation.entry
            needs_roll = entry.use_probability and activation.cause != "sticky" and not activation.drop_reason
            if needs_roll and self.expander.random.random() * 100 >= entry.probability:
                activation.drop_reason = "probability"
            if activation.drop_reason or not self._charge_budgets(activation):
                continue
            if activation.cause != "sticky" and (entry.sticky or entry.cooldown):
                sticky_until = self.message_count + entry.sticky
                self.timed_effects[str(entry.pk)] = [self.message_count, sticky_until, sticky_until + entry.cooldown]
            if activation.text and not entry.prevent_recursion and entry.book.recursive_scanning is not False:
                new_text += f"\n\x01{activation.text}"
        return new_text

    def _get_sort_key(self, activation: ActivatedEntry) -> tuple[bool, bool, float, float]:
        entry = activation.entry
        priority = entry.order if entry.priority is None else entry.priority
        is_prioritized = self.prioritize_stable and activation.is_stable
        return not is_prioritized, activation.cause != "sticky", -priority, -entry.order

    def _resolve_groups(self, activations: list[ActivatedEntry]) -> None:
        """Drop all but one entry of each inclusion group."""
        groups: dict[str, list[ActivatedEntry]] = defaultdict(list)
        for activation in activations:
            for name in filter(None, map(str.strip, activation.entry.group.split(","))):
                groups[name].append(activation)
        for name, members in groups.items():
            candidates = [member for member in members if not member.drop_reason]
            winner = self._choose_winner(candidates) if candidates and name not in self._resolved_groups else None
            if winner:
                self._resolved_groups.add(name)
            for candidate in candidates:
                candidate.drop_reason = "" if candidate is winner else "group"

    def _choose_winner(self, candidates: list[ActivatedEntry]) -> ActivatedEntry:
        for candidate in candidates:
            if candidate.cause == "sticky" or candidate.entry.group_override:
                return candidate
        weights = [candidate.entry.group_weight for candidate in candidates]
        return self.expander.random.choices(candidates, weights if any(weights) else None)[0]

    def _charge_budgets(self, activation: ActivatedEntry) -> bool:
        """Expand the entry's text and count its tokens. Returns False, and drops it, if it exceeds a budget."""
        entry = activation.entry
        shared_limit = self.context.context_tokens * MAX_CONTEXT_FRACTION
        all_limits = {_SHARED_BUDGET: shared_limit, entry.book_id: entry.book.token_budget}
        limits = {budget: limit for budget, limit in all_limits.items() if limit and not entry.ignore_budget}
        if self._exhausted_budgets.isdisjoint(limits):
            volatile_count = self.expander.volatile_count
            activation.text = self.expander.expand_text(_split_decorators(entry.content)[1]).strip()
            activation.is_stable &= volatile_count == self.expander.volatile_count
            token_count = estimate_tokens(activation.text)
            exceeded = [budget for budget, limit in limits.items() if self._used_tokens[budget] + token_count > limit]
            if not exceeded:
                self._used_tokens.update(dict.fromkeys(limits, token_count))
                return True
            # If both budgets are exceeded, exhaust only the book's, so that other books can still use the shared one.
            self._exhausted_budgets.add(exceeded[-1])
        activation.drop_reason = "budget"
        return False


def _satisfies_logic(logic: int, matches: list[bool]) -> bool:
    result = all(matches) if logic in (LoreEntry.Logic.ALL, LoreEntry.Logic.NOT_ALL) else any(matches)
    return not result if logic in (LoreEntry.Logic.NONE, LoreEntry.Logic.NOT_ALL) else result


def _is_unconditional(entry: LoreEntry) -> bool:
    is_timed = entry.sticky or entry.cooldown or entry.delay or entry.delay_until_recursion
    return not (is_timed or entry.group.strip() or (entry.use_probability and entry.probability < 100))


def _split_decorators(content: str) -> tuple[list[str], str]:
    """Return the names of the leading @@decorators, and the rest of `content`."""
    if not content.startswith("@@"):
        return [], content
    lines = content.split("\n")
    decorators = [line.split()[0] for line in takewhile(lambda line: line.startswith("@@"), lines)]
    return decorators, "\n".join(lines[len(decorators) :])
