"""Refits the detector's weights, and prints cross-validated rates: python -m benchmarks.disclosure.fit CHATS..."""

import argparse
import json
import random
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.recall.environment import setup_temporary_django
from memoryproject.search.disclosure import DisclosureDetector, RemovedText
from memoryproject.search.disclosure.detector import EMBEDDING_MARGIN, WEIGHTS_PATH
from memoryproject.search.disclosure.features import Features, is_certain
from memoryproject.search.text.passages import split_sentences

from .cases import TUNING_PATHS, Case, format_rate, read_cases, read_chats, sample_distant_replies
from .regression import NO_SCORE, Dataset

FOLD_COUNT = 4
# A missed disclosure costs more than a withdrawn innocent reply.
LABELLED_REVEALING_WEIGHT, DERIVED_REVEALING_WEIGHT = 8.0, 3.0
DOUBTFUL_SCORE = -0.1
# These set the "embeddings" bias and the "certain" threshold, from the cross-validated scores of the labelled cases.
MAX_MISS_RATE, MAX_CERTAIN_FALSE_POSITIVE_RATE = 0.02, 0.04
_LITERAL_KINDS = ("key_word", "number", "verbatim")


def derive_cases(cases: list[Case], chat_paths: list[Path]) -> list[tuple[str, Case]]:
    """Return long and mismatched variants of `cases`, each after the removed text that decides its fold."""
    generator = random.Random(0)
    revealing = [case for case in cases if case.reveals]
    literal = [case for case in revealing if case.kind in _LITERAL_KINDS]
    innocent = [case for case in cases if not case.reveals]
    derived = []
    for path in chat_paths:
        distant = [case for group in sample_distant_replies(path, 40, 6, seed=0) for case in group]
        for case in distant:
            other = generator.choice(cases).removed
            derived += [(case.removed.text, case), (other.text, replace(case, kind=f"+{case.kind}", removed=other))]
        for case in generator.sample(literal, 30):
            filler = generator.choice(distant)
            context = replace(case.context, background=filler.context.background[-8:])
            long_reply = replace(case, kind="+reply", reply=f"{filler.reply[:1700]}\n{case.reply}", context=context)
            text = "\n".join([*filler.context.background[: generator.choice([1, 2, 8])], case.removed.text])
            long_source = replace(case, kind="+source", removed=replace(case.removed, text=text))
            derived += [(case.removed.text, long_reply), (case.removed.text, long_source)]
        messages = [content for chat in read_chats(path) for _, content in chat]
        for length in (20_000, 200_000):
            document = "\n".join(messages)[:length]
            for case in generator.sample(innocent, 30):
                derived.append((case.removed.text, replace(case, kind="+document", removed=RemovedText(document))))
            for case in generator.sample(literal, 4):
                removed = RemovedText(f"{document}\n{case.removed.text}")
                derived.append((case.removed.text, replace(case, kind="+document", removed=removed)))
        for case in generator.sample(distant, 15):
            quotation = max(split_sentences(case.removed.text), key=len)[:140]
            reply = f"{case.reply[:1700]}\n{quotation}"
            derived.append((case.removed.text, replace(case, kind="+quotation", reply=reply, reveals=True)))
    # A reply that applies another memory, which stays, is innocent.
    for case in revealing:
        other = generator.choice([other for other in cases if other.removed.text != case.removed.text]).removed
        context = replace(case.context, background=(case.removed.text,))
        derived.append((other.text, replace(case, kind="+other", removed=other, context=context, reveals=False)))
    return derived


def fit_models(keyed_cases: list[tuple[str, Case]], replies: list[list[Features]], labelled_count: int) -> None:
    """Write the weights and thresholds. The first `labelled_count` cases are the labelled ones."""
    labels = np.array([case.reveals for _, case in keyed_cases])
    is_labelled = np.arange(len(labels)) < labelled_count
    folds = np.array([zlib.crc32(key.encode()) % FOLD_COUNT for key, _ in keyed_cases])
    case_weights = np.where(labels, np.where(is_labelled, LABELLED_REVEALING_WEIGHT, DERIVED_REVEALING_WEIGHT), 1.0)
    all_pairs = [pair for pairs in replies for pair in pairs]
    weights, pair_scores = {}, {}
    for model, names in {"words": list(min(all_pairs, key=len)), "embeddings": list(max(all_pairs, key=len))}.items():
        training = Dataset([[pair for pair in pairs if names[-1] in pair] for pairs in replies], names)
        dataset = Dataset(replies, names)
        fold_weights = [training.fit_weights(labels, case_weights * (folds != fold)) for fold in range(FOLD_COUNT)]
        pair_scores[model] = (dataset.matrix * np.array(fold_weights)[folds[dataset.reply_indexes]]).sum(axis=1)
        weights[model] = dict(zip(names, training.fit_weights(labels, case_weights).round(2).tolist(), strict=True))
    is_embedded = np.array(["similarity" in pair for pair in all_pairs])
    is_rescored = is_embedded & (abs(pair_scores["words"]) < EMBEDDING_MARGIN)
    # Only the "embeddings" model is shifted to meet MAX_MISS_RATE. Words alone would withdraw more innocent replies.
    word_verdicts = np.where(pair_scores["words"] >= DOUBTFUL_SCORE, -NO_SCORE, NO_SCORE)
    shiftable_scores = dataset.select_highest(np.where(is_rescored, pair_scores["embeddings"], word_verdicts))
    # A new case scores below the k-th lowest of n with probability k / (n + 1).
    revealing_scores = np.sort(shiftable_scores[is_labelled & labels])
    lowest_score = revealing_scores[int(MAX_MISS_RATE * (len(revealing_scores) + 1)) - 1]
    if lowest_score == NO_SCORE:
        raise SystemExit("The revealing cases that are missed without an embedding already exceed MAX_MISS_RATE.")
    shift = np.ceil(100 * (DOUBTFUL_SCORE - lowest_score)) / 100
    weights["embeddings"]["bias"] = round(weights["embeddings"]["bias"] + shift, 2)
    final_scores = np.where(is_rescored, pair_scores["embeddings"] + shift, pair_scores["words"])
    scores = dataset.select_highest(final_scores)
    certain = np.quantile(scores[is_labelled & ~labels], 1 - MAX_CERTAIN_FALSE_POSITIVE_RATE)
    weights["thresholds"] = {"doubtful": DOUBTFUL_SCORE, "certain": round(certain, 2)}
    WEIGHTS_PATH.write_text(json.dumps(weights, indent=2) + "\n")

    certain_flags = list(map(is_certain, all_pairs, final_scores >= certain, strict=True))
    columns = {
        "withdrawn": scores >= DOUBTFUL_SCORE,
        "with certainty": dataset.select_highest(np.where(certain_flags, final_scores, NO_SCORE)) >= DOUBTFUL_SCORE,
        "with no embedder": dataset.select_highest(pair_scores["words"]) >= DOUBTFUL_SCORE,
    }
    print(f"{'in cross-validation':<30}", *(f"{title:>20}" for title in columns))
    groups = np.where(is_labelled, "labelled", [case.kind for _, case in keyed_cases])
    for group, reveals in sorted(set(zip(groups.tolist(), labels.tolist(), strict=True))):
        rates = [format_rate(flags[(groups == group) & (labels == reveals)].tolist()) for flags in columns.values()]
        print(f"{group:<20}{'revealing' if reveals else 'innocent':<10}", *(f"{rate:>20}" for rate in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", nargs="+", type=Path, help="recall data sets or prose, as long chats")
    chat_paths = parser.parse_args().chats
    cases = read_cases(TUNING_PATHS)
    with setup_temporary_django():
        keyed_cases = [(case.removed.text, case) for case in cases] + derive_cases(cases, chat_paths)
        detector = DisclosureDetector(embedding_budget=10**6)
        replies = [detector.extract_features(case.reply, case.removed, case.context) for _, case in keyed_cases]
    fit_models(keyed_cases, replies, len(cases))


if __name__ == "__main__":
    main()
