"""Trains rankers by folds of whole histories. Import this module after `django.setup()`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from statistics import mean
from typing import NamedTuple

from memoryproject.accounts.models import User
from memoryproject.search.ranking.network import Network
from memoryproject.search.ranking.order import rank_passages
from memoryproject.search.ranking.ranker import PROMPT_LIMITS, SearchRequest
from usermemory.recall.index.reader import SearchScope
from usermemory.recall.models import Passage, SearchIndex
from usermemory.recall.retriever import open_retriever

from . import product
from .labelled_sets import list_new_subjects
from .sets import History, compute_recall
from .training import Example, train_network

FOLD_COUNT, DEPTHS = 5, (3, 10)


class StoredHistory(NamedTuple):
    source: str  # The name of its data set.
    fold: int
    history: History
    owner: User
    keys: dict[int, str]  # Each message's key, by its id.


def store_sets(sets: dict[str, list[History]]) -> list[StoredHistory]:
    """Store and index each history in an account of its own."""
    stored = []
    for name, histories in sets.items():
        print(f"Indexing {name}", flush=True)
        for index, history in enumerate(histories):
            stored.append(StoredHistory(name, index % FOLD_COUNT, history, *product.store_history(history)))
            product.index_account(stored[-1].owner)
    return stored


def build_examples(stored_histories: Sequence[StoredHistory]) -> list[Example]:
    """Return an example for each question, and for some turns on new subjects."""
    examples = []
    for source, fold, history, owner, keys in stored_histories:
        message_id_by_passage = dict(Passage.objects.for_user(owner).values_list("pk", "message"))
        new_subjects = [{"text": text, "evidence": []} for text in list_new_subjects(history, fold, FOLD_COUNT)]
        for question in [*history["questions"], *new_subjects]:
            with open_retriever(owner, SearchIndex.Kind.MESSAGES, SearchScope()) as retriever:
                scored_pool = retriever and retriever.get_scored_pool(
                    SearchRequest(question["text"], limits=PROMPT_LIMITS)
                )
            if scored_pool:
                candidate_keys = [keys[message_id_by_passage[pk]] for pk in scored_pool.pool.rows["id"].tolist()]
                examples.append(Example(source, fold, *scored_pool[:3], candidate_keys, question["evidence"]))
    return examples


def train_folds(examples: Sequence[Example], signal_names: Sequence[str]) -> list[Network]:
    """Return, for each fold, a network that was trained on the other folds."""
    return [
        train_network([example for example in examples if example.fold != fold], signal_names)
        for fold in range(FOLD_COUNT)
    ]


def score_searches(examples: Sequence[Example], networks: Sequence[Network]) -> dict[str, list[float]]:
    """Return the mean recall at each of DEPTHS, by data set. `networks` has one item per fold."""
    recalls = defaultdict(list)
    for example in (example for example in examples if example.evidence):
        key_by_passage = dict(zip(example.pool.rows["id"].tolist(), example.keys, strict=True))
        scores = networks[example.fold].compute_scores(example.signals)
        ranked = rank_passages(example.query, example.pool, example.signals, scores)
        ranked_keys = [key_by_passage[rank.passage_id] for rank in islice(ranked, max(DEPTHS))]
        recalls[example.source].append([compute_recall(depth, ranked_keys, example.evidence) for depth in DEPTHS])
    return {source: [mean(column) for column in zip(*rows, strict=True)] for source, rows in recalls.items()}
