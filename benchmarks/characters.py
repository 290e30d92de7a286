"""Times a 2 MB card's import through the API, and what a 2,000-entry lorebook adds to a turn.

Run `python -m benchmarks.characters` with the DATA_DIR and PORT of a running server. It removes its account after.
"""

import io
import json
import os
import random
import statistics
import time
import uuid

import django
import httpx2

rng = random.Random(1)
WORDS = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(4, 9))) for _ in range(30_000)]


def generate_text(word_count: int) -> str:
    return " ".join(rng.choices(WORDS[:3000], k=word_count))


def build_lorebook(entry_count: int) -> dict:
    """Return a lorebook in which 20 entries are constant and one in 40 has a key that `generate_text` can produce."""
    entries = []
    for index in range(entry_count):
        keys = [rng.choice(WORDS[3000:] if index % 40 else WORDS[:3000]), rng.choice(WORDS[3000:]), generate_text(2)]
        entries.append({"keys": keys, "content": generate_text(60), "constant": index < 20, "insertion_order": index})
    return {"entries": entries}


def build_card(picture_side: int, entry_count: int) -> bytes:
    from PIL import Image

    from characters.formats import png

    noise = Image.frombytes("RGB", (picture_side,) * 2, rng.randbytes(3 * picture_side**2))
    noise.save(picture := io.BytesIO(), "PNG")
    data = {"name": "Keeper", "description": generate_text(800), "character_book": build_lorebook(entry_count)}
    return png.embed_card(picture.getvalue(), {"chara": json.dumps({"data": data}).encode()}, {})


def report_timing(label: str, operation) -> None:
    operation()
    durations = []
    for _ in range(9):
        start_time = time.perf_counter()
        operation()
        durations.append((time.perf_counter() - start_time) * 1000)
    print(
        f"{label}: median {statistics.median(durations):.1f} ms, best {min(durations):.1f}, worst {max(durations):.1f}"
    )


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "memoryproject.settings")
    django.setup()
    from django.conf import settings

    from characters.actions.cards import import_card
    from characters.prompting import ChatLine, PromptContext, build_layout, load_lore_index
    from memoryproject.accounts.actions import issue_token
    from memoryproject.accounts.models import User

    owner = User.objects.create_user(f"benchmark-{uuid.uuid4().hex[:8]}")
    headers = {"Authorization": f"Bearer {issue_token(owner, 'Benchmark')[1]}"}
    client = httpx2.Client(base_url=f"http://127.0.0.1:{settings.PORT}", headers=headers, trust_env=False, timeout=60)
    try:
        for entry_count in [0, 2000]:
            speaker = import_card(owner, build_card(8, entry_count))[0]
            scene = PromptContext(
                speaker=speaker, lines=[ChatLine("User", generate_text(80)), ChatLine("Keeper", generate_text(200))]
            )
            activated_count = len(build_layout(scene, load_lore_index(owner.pk, speaker)).lore)
            report_timing(
                f"Turn, {entry_count} entries of which {activated_count} activate",
                lambda s=scene: build_layout(s, load_lore_index(owner.pk, s.speaker)),
            )
        for side, entry_count in [(810, 30), (400, 2000)]:
            content = build_card(side, entry_count)
            report_timing(
                f"Import, {len(content) / 1e6:.1f} MB with {entry_count} entries",
                lambda file=content: client.post("/api/characters", files={"file": file}).raise_for_status(),
            )
    finally:
        owner.delete()
    print(f"Load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
