"""Record who was present in each scene of a chapter, and extract what one of them witnessed."""

import re
from collections.abc import Iterator, Sequence

from memoryproject.search.text.passages import PASSAGE_BYTES, split_passages

from ..prompts.outputs import SceneNotes
from .entries import JsonObject
from .recording import EntryBuilder

NARRATOR = "(narrator)"
_PARAGRAPH = re.compile(r"\S.*?(?=\n\s*\n|\Z)", re.DOTALL)
_SPEECH = re.compile(r'„[^“”]+[“”]|“[^”]+”|"[^"]+"|«[^»]+»|»[^«]+«|「[^」]+」|(?<!\w)‘.+?’(?!\w)', re.DOTALL)


def build_scenes(notes: Sequence[SceneNotes], builder: EntryBuilder, start: int, end: int) -> list[JsonObject]:
    """Return the scenes between the offsets `start` and `end`, each as {start, end, summary, present, thoughts_of}."""
    scenes: list[JsonObject] = []
    for note in notes:
        present = builder.resolve_people(note.present)
        thinkers = [next(iter(builder.resolve_people([reference])), NARRATOR) for reference in note.thoughts_of]
        span = builder.quotes.find_span(note.opening, scenes[-1]["start"] + 1 if scenes else start)
        scene_start = span[0] if span and span[0] < end else None
        if scenes and scene_start is None:
            # The boundary is unknown, so only those who were in both scenes may recall either.
            scenes[-1]["present"] = [name for name in scenes[-1]["present"] if name in present]
            scenes[-1]["thoughts_of"] += thinkers
            continue
        if scenes:
            scenes[-1]["end"] = scene_start
        scene = {"start": scene_start or start, "end": end, "summary": builder.clean_note(note.summary)}
        scenes.append(scene | {"present": present, "thoughts_of": thinkers})
    return scenes


def iter_witnessed_texts(name: str, text: str, scene: JsonObject) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, what `name` witnessed of that span) for a `scene` of the chapter `text`.

    If the narration tells what anyone else thinks, that is only the summary and the words in quotation marks.
    """
    if name not in scene["present"]:
        return
    start, scene_text = scene["start"], text[scene["start"] : scene["end"]]
    if set(scene["thoughts_of"]) <= {name}:
        for first, last in split_passages(scene_text):
            yield start + first, start + last, scene_text[first:last].strip()
        return
    lines = [scene["summary"]]
    for paragraph in _PARAGRAPH.finditer(scene_text):
        speech = " ".join(_SPEECH.findall(paragraph[0]))
        if len("\n".join([*lines, speech]).encode()) > PASSAGE_BYTES:
            end = scene["start"] + paragraph.start()
            yield start, end, "\n".join(filter(None, lines))
            start, lines = end, []
        lines.append(speech)
    yield start, scene["end"], "\n".join(filter(None, lines))
