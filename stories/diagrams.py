"""Lay out the relationship graph and the callback timeline. Templates render them as SVG."""

from collections import Counter
from collections.abc import Sequence
from math import cos, hypot, pi, sin
from textwrap import wrap
from typing import Any, get_args

from .ledger.entries import Direction, LedgerRecord
from .ledger.threads import Thread, get_latest_relationships

WIDTH, HEIGHT, RADIUS_X, RADIUS_Y, NODE_RADIUS = 600, 480, 200, 165, 22
MAX_NODES = 10
CURVE_OFFSET = 16
LABEL_WIDTH, LINE_HEIGHT = 11, 19


def build_relationship_graph(records: Sequence[LedgerRecord], number: int, selected_name: str = "") -> dict[str, Any]:
    """Lay out the relationships as of chapter `number`, limited to those of `selected_name` if it is given."""
    # Compute positions from the whole book, so that nodes stay fixed when the chapter slider moves.
    pairs = get_latest_relationships(records)
    edge_counts = Counter(name for pair in pairs if not selected_name or selected_name in pair for name in pair)
    names = sorted((name for name, _ in edge_counts.most_common(MAX_NODES)), key=list(edge_counts).index)
    angle_step = 2 * pi / max(len(names), 1)
    start_angle = pi if len(names) == 2 else -pi / 2
    positions = {
        name: (
            WIDTH / 2 + RADIUS_X * cos(start_angle + index * angle_step),
            HEIGHT / 2 + RADIUS_Y * sin(start_angle + index * angle_step),
        )
        for index, name in enumerate(names)
    }
    relationships = get_latest_relationships(record for record in records if record.number <= number)
    visible_relationships = {
        pair: latest for pair, latest in relationships.items() if not selected_name or selected_name in pair
    }
    rows = [
        {"name": name, "other": other, "chapter": chapter, "shift": shift, "is_current": chapter == number}
        for (name, other), (chapter, shift) in sorted(
            visible_relationships.items(), key=lambda item: (-item[1][0], item[0])
        )
    ]
    visible_names = {name for pair in visible_relationships for name in pair}
    return {
        "directions": get_args(Direction),
        "all_names": sorted({name for pair in pairs for name in pair}),
        "selected_name": selected_name,
        "width": WIDTH,
        "height": HEIGHT,
        "rows": rows,
        "nodes": [_build_node(name, *position) for name, position in positions.items() if name in visible_names],
        "arrows": [
            row | {"path": _build_arrow_path(positions[str(row["name"])], positions[str(row["other"])])}
            for row in reversed(rows)
            if row["name"] in positions and row["other"] in positions and row["name"] != row["other"]
        ],
        "omitted_count": len(visible_names - positions.keys()),
    }


def _build_node(name: str, x: float, y: float) -> dict[str, Any]:
    words = [word for word in name.split() if not word.islower() and not word.endswith(".")] or [name]
    initials = "".join(word[:1] for word in dict.fromkeys([words[0], words[-1]])).upper()
    lines = wrap(name, LABEL_WIDTH, max_lines=2, placeholder="…")
    # Place the label away from the center, to avoid the arrows.
    top = y - NODE_RADIUS - 8 - LINE_HEIGHT * (len(lines) - 1) if y < HEIGHT / 2 - 1 else y + NODE_RADIUS + LINE_HEIGHT
    label = [{"text": text, "y": round(top + LINE_HEIGHT * index)} for index, text in enumerate(lines)]
    label_x = round(x + (x - WIDTH / 2) * 0.24)
    return {"initials": initials, "x": round(x), "y": round(y), "label": label, "label_x": label_x}


def _build_arrow_path(start: tuple[float, float], end: tuple[float, float]) -> str:
    """Return an SVG path that curves to one side, so that opposite arrows between two nodes do not overlap."""
    length = hypot(end[0] - start[0], end[1] - start[1])
    unit_x, unit_y = (end[0] - start[0]) / length, (end[1] - start[1]) / length

    def format_point(distance: float, offset: float) -> str:
        x, y = unit_x * distance - unit_y * offset, unit_y * distance + unit_x * offset
        return f"{start[0] + x:.0f} {start[1] + y:.0f}"

    tail = format_point(NODE_RADIUS + 4, 6)
    control = format_point(length / 2, CURVE_OFFSET + 6)
    head = format_point(length - NODE_RADIUS - 9, 6)
    return f"M{tail} Q{control} {head}"


def get_timeline_x(number: int, last_number: int) -> str:
    """Return the position of chapter `number` as a percentage of the track width."""
    return f"{100 * (number - 0.5) / last_number:.2f}%"


def build_timeline_axis(last_number: int) -> list[dict[str, Any]]:
    tick_interval = next(step for step in (1, 2, 5, 10, 20, 50, 100, 200, 10**6) if last_number / step <= 15)
    return [
        {"number": number, "x": get_timeline_x(number, last_number)}
        for number in range(tick_interval, last_number + 1, tick_interval)
    ]


def build_timeline_track(thread: Thread, last_number: int) -> dict[str, Any]:
    marks = [
        {"number": number, "status": status, "x": get_timeline_x(number, last_number)}
        for number, status in thread.history.items()
    ]
    ends = [mark["x"] for mark in marks[1:]]
    ends.append(get_timeline_x(last_number, last_number) if thread.is_open else marks[-1]["x"])
    return {"thread": thread, "marks": [mark | {"end_x": end} for mark, end in zip(marks, ends, strict=True)]}
