"""Layout of the stacked bar chart of usage. Coordinates are percentages, so the SVG scales to any width."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from math import floor, log10

from .report import UsageReport

SERIES = ["reply", "story", "facts", "profile", "summary", "diary", "other"]


@dataclass(frozen=True)
class Bar:
    series: str
    day: date
    amount: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Plot:
    measure: str
    bars: list[Bar]
    gridlines: list[tuple[float, str]]
    series: list[str]


def format_dollars(amount: float) -> str:
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def build_plot(report: UsageReport) -> Plot:
    """Plot the daily cost by series, or the token counts if the total cost is zero."""
    has_cost = bool(report.total.cost)
    day_count = (report.last_day - report.first_day).days + 1
    days = [report.first_day + timedelta(days=offset) for offset in range(day_count)]
    amounts: dict[tuple[date | None, str], float] = defaultdict(float)
    for row in report.by_day:
        series = "story" if row.purpose.startswith("story") else row.purpose
        amounts[row.day, series if series in SERIES else "other"] += float(row.cost) if has_cost else row.total_tokens
    max_daily_amount = max(sum(amounts[day, series] for series in SERIES) for day in days)
    # The y axis has four intervals, each 25% of the height.
    tick_step = _round_up_tick_step(max_daily_amount / 4 or 1)
    bars, day_width = [], 100 / day_count
    for index, day in enumerate(days):
        top = 100.0
        for series in SERIES:
            if amount := amounts[day, series]:
                height = amount / tick_step * 25
                top -= height
                label = format_dollars(amount) if has_cost else f"{amount:,.0f} tokens"
                bars.append(Bar(series, day, label, (index + 0.1) * day_width, top, day_width * 0.8, height))
    unit = "$" if has_cost else ""
    decimal_places = max(-floor(log10(tick_step)), 2) if has_cost and tick_step < 1 else 0
    gridlines = [(100.0 - 25 * index, f"{unit}{tick_step * index:,.{decimal_places}f}") for index in range(5)]
    visible_series = sorted({bar.series for bar in bars}, key=SERIES.index)
    return Plot("Cost" if has_cost else "Tokens", bars, gridlines, visible_series)


def _round_up_tick_step(value: float) -> float:
    """Round `value` up to 1, 2, 3 or 5 times a power of ten."""
    magnitude = 10.0 ** floor(log10(value))
    return next(magnitude * factor for factor in (1, 2, 3, 5, 10) if magnitude * factor >= value)
