"""Prints the share of replies that are withdrawn, by kind: python -m benchmarks.disclosure [FILE...]"""

import argparse
import os
from collections import defaultdict
from pathlib import Path

from benchmarks.recall.environment import setup_temporary_django
from memoryproject.search.disclosure import DisclosureDetector

from .cases import TUNING_PATHS, Case, format_rate, read_cases, sample_distant_replies


def print_rates(title: str, cases: list[Case], withdrawn: set[Case], show_errors: bool) -> None:
    flags: dict[tuple[str, bool], list[bool]] = defaultdict(list)
    for case in cases:
        flags[case.kind, case.reveals].append(case in withdrawn)
        flags["all", case.reveals].append(case in withdrawn)
        if show_errors and (case in withdrawn) != case.reveals:
            print(f"expected reveals={case.reveals}: {case.removed.text[:100]!r} -> {case.reply[:150]!r}")
    print(f"{title:<18}{'revealing, withdrawn':>24}{'innocent, withdrawn':>24}")
    for kind in [*sorted({case.kind for case in cases}), "all"]:
        print(f"{kind:<18}{format_rate(flags[kind, True]):>24}{format_rate(flags[kind, False]):>24}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=TUNING_PATHS, help="labelled cases, as JSON lines")
    parser.add_argument("--chats", nargs="+", type=Path, default=[], help="recall data sets or prose, as long chats")
    parser.add_argument("--embedding-budget", type=int, default=200, help="0 measures the detector without an embedder")
    parser.add_argument("--show-errors", action="store_true", help="print each misclassified case")
    parser.add_argument("--review", action="store_true", help="have OPENAI_MODEL review the doubtful cases")
    parser.add_argument("--concurrency", type=int, default=8, help="the maximum number of reviews at a time")
    arguments = parser.parse_args()
    if arguments.review and not (os.environ.get("OPENAI_BASE_URL") and os.environ.get("OPENAI_MODEL")):
        parser.error("--review needs the environment variables OPENAI_BASE_URL and OPENAI_MODEL.")

    cases = read_cases(arguments.files)
    with setup_temporary_django() as data_directory:
        detections = {case: case.detect_disclosure(DisclosureDetector(arguments.embedding_budget)) for case in cases}
        withdrawn = {case for case in cases if detections[case].spans}
        doubtful = [case for case in cases if detections[case].is_doubtful]
        print_rates("before review", cases, withdrawn, arguments.show_errors)
        print(f"Doubtful cases: {len(doubtful)}", flush=True)
        if arguments.review:
            from .review import find_cleared_cases  # It imports models, which need Django to be set up.

            cleared = find_cleared_cases(doubtful, data_directory, arguments.concurrency)
            print_rates("after review", cases, withdrawn - cleared, arguments.show_errors)
        for path in arguments.chats:
            chat_flags = []
            for removal_cases in sample_distant_replies(path, removal_count=30, reply_count=50, seed=1):
                detector = DisclosureDetector(arguments.embedding_budget)
                chat_flags += [bool(case.detect_disclosure(detector).spans) for case in removal_cases]
            print(f"{path.stem:<42}{format_rate(chat_flags):>24}")


if __name__ == "__main__":
    main()
