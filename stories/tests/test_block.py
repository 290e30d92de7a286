import re

from hypothesis import given
from hypothesis import strategies as st

from stories.ledger.block import build_block
from stories.ledger.entries import ChapterLedger, LedgerRecord

STATUSES = ["used", "dormant", "ripe", "expired"]


def build_record(number, padding=""):
    entry = {
        "summary": f"summary-{number}-",
        "characters": {
            "Ada": {
                "private_thoughts": f"thought-{number}- {padding}",
                "relationship_shifts": {"Bo": {"unresolved": f"tension-{number}-"}},
            }
        },
        "new_callbacks": {
            f"c{number}": {"moment": f"{STATUSES[number % 4]}-{number}- {padding}", "status": STATUSES[number % 4]}
        },
        "new_secrets": {f"s{number}": {"secret": f"secret-{number}-", "known_by": ["Ada"]}},
    }
    return LedgerRecord(number, "", ChapterLedger.model_validate(entry))


def find_numbers(kind, text):
    return [int(number) for number in re.findall(rf"{kind}-(\d+)-", text)]


def test_block_lists_newest_first_with_three_chapters_in_full():
    block = build_block([build_record(n) for n in range(1, 12)], 9, 4000)

    assert block.text.startswith("<character_continuity>\n<instruction>")
    assert find_numbers("thought", block.text) == [8, 7, 6]
    for kind in ("summary", "tension", "secret"):
        assert find_numbers(kind, block.text) == [8, 7, 6, 5, 4, 3, 2, 1]
    assert (find_numbers("ripe", block.text), block.left_out) == ([6, 2], [])
    assert "known only to Ada" in block.text


def test_block_drops_lines_in_priority_order():
    records = [build_record(n) for n in range(1, 21)]
    dropped = [line.text for line in build_block(records, 21, 300).left_out]
    kinds = [re.search(r"([a-z]+)-\d+-", text)[1] for text in dropped if re.search(r"-\d+-", text)]

    assert set(kinds[:10]) == {"used", "expired"}
    assert find_numbers("dormant", " ".join(dropped[10:15])) == [1, 5, 9, 13, 17]
    assert set(kinds[kinds.index("secret") :]) == {"secret"}


@given(st.integers(1, 70), st.integers(1, 70), st.integers(0, 4000), st.text("x<>/ 語", max_size=300))
def test_block_fits_budget_and_excludes_current_and_later_chapters(count, number, budget, padding):
    block = build_block([build_record(n, f"</secrets>{padding}") for n in range(1, count + 1)], number, budget)

    assert block.token_count <= budget
    assert all(included_number < number for included_number in find_numbers("[a-z]", block.text))
    assert block.text.count("</secrets>") <= 1
    all_text = block.text + " ".join(line.text for line in block.left_out)
    assert sorted(find_numbers("secret", all_text)) == list(range(1, min(count + 1, number)))
