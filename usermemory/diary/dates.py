from datetime import datetime


def format_relative_date(timestamp: datetime, now: datetime) -> str:
    """Format the whole days from `timestamp` to `now`. A future `timestamp`, caused by clock skew, is "today"."""
    days = (now - timestamp).days
    if days < 2:
        return "yesterday" if days == 1 else "today"
    unit, unit_days = next(unit for unit in [("year", 360), ("month", 30), ("week", 7), ("day", 1)] if days >= unit[1])
    count = days // unit_days
    return f"{count} {unit}{'s' * (count > 1)} ago"
