from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from usermemory.service import MemoryService

from ..actions import set_plan_closed
from ..dates import is_before, parse_partial_date
from ..index import index_facts
from ..models import Fact
from ..states import format_fact

TODAY = date(2027, 1, 8)
PARTIAL_DATES = st.builds(
    lambda day, length: day.isoformat()[:length],
    st.dates(date(2025, 1, 1), date(2026, 12, 31)),
    st.sampled_from([4, 7, 10]),
)


@pytest.fixture
def create_fact(user):
    def create_fact(content, month=1, **fields):
        said_at = datetime(2026, month, 15, tzinfo=UTC)
        fact = Fact(owner=user, witnesses=[0], content=content, said_at=said_at, **fields)
        index_facts([fact], embed=False)
        fact.save()
        return fact

    return create_fact


def format_all(states):
    return [format_fact(state, TODAY) for state in states]


@given(PARTIAL_DATES, PARTIAL_DATES)
def test_is_before_agrees_with_parsed_days(first, second):
    assert is_before(first, second) == (parse_partial_date(first).last_day < parse_partial_date(second).first_day)


@pytest.mark.parametrize("text", ["", "2026-02-30", "2026-13", "0000", "26-01-01", "2026-1", "２０２６", "yesterday"])
def test_invalid_partial_date_is_rejected(text):
    assert parse_partial_date(text) is None


def test_history_has_superseded_facts_but_no_repeated_or_corrected_ones(user, create_fact):
    first = create_fact("Works at the mill")
    repeat = create_fact("Has a job at the mill", 2, valid_from="2019", hides=[first.origin], repeats=[first.origin])
    wrong = create_fact("Works at the bakery", 10, valid_from="2026-09", hides=[repeat.origin, first.origin])
    hides = [wrong.origin, *wrong.hides]
    create_fact("Works at the brewery", 11, valid_from="2026-09", hides=hides, corrects=[wrong.origin])

    current = "Works at the brewery (since September 2026; said 15 November 2026)"
    assert format_all(MemoryService(user).find_facts()) == [current]
    assert format_all(MemoryService(user).find_facts(include_superseded=True)) == [
        current,
        "No longer true: Has a job at the mill (since 2019; until September 2026; said 15 February 2026)",
    ]


def test_period_filter_respects_precision(user, create_fact):
    for content, event_date in [("Year", "2026"), ("Month", "2026-03"), ("Day", "2026-03-09"), ("Late", "2026-03-21")]:
        create_fact(f"{content} trip", 8, type="event", event_date=event_date)
    create_fact("Undated trip", 3)
    create_fact("Old trip", 3, event_date="2025")

    for query in ["", "trip"]:
        states = MemoryService(user).find_facts(query, after=date(2026, 3, 9), before=date(2026, 3, 20))
        assert {state.fact.content.split()[0] for state in states} == {"Year", "Month", "Day", "Undated"}


def test_open_plans_exclude_closed_ones_until_reopened(user, create_fact):
    overdue = create_fact("Renew passport", type="plan", due_date="2026-12")
    upcoming = create_fact("Call the vet", type="promise", due_date="2027-01-12")
    create_fact("Learn to weld", type="plan")
    create_fact("Wedding", type="event", event_date="2027-01-13")
    memory = MemoryService(user)

    def list_contents(*period, **options):
        return [state.fact.content for state in memory.find_open_plans(*period, **options)]

    assert list_contents(TODAY, date(2027, 1, 15), include_events=True) == ["Call the vet", "Wedding"]
    assert list_contents() == ["Learn to weld", "Renew passport", "Call the vet"]
    create_fact("Renewed passport", 12, closes=[overdue.origin])
    set_plan_closed(upcoming, True)
    assert list_contents() == ["Learn to weld"]
    set_plan_closed(overdue, False)
    assert format_all(memory.find_open_plans(None, TODAY)) == [
        "Renew passport (due December 2026; overdue, not reported done; said 15 January 2026)"
    ]
