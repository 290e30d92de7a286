"""Valid inputs for each target, made with the tests' builders."""

import base64
import zlib

from django.test import override_settings

from characters.formats.lorebook import ENTRY_FIELD_SPECS
from characters.tests.samples import build_card, build_chunk, build_image, build_png, build_zip, encode_card, read_zip
from conversations.imports.tests.samples import (
    build_chatgpt_chat,
    build_claude_chat,
    build_tavern_line,
    build_tavern_log,
    to_bytes,
)
from memoryproject.accounts.models import User
from memoryproject.celery import app
from stories.tests.test_import_manuscript import BODY, MANUSCRIPT_VARIANTS
from tests.support.account import PopulatedAccount, download_export
from tests.support.standin import StandIn
from tests.support.worker import Worker
from usermemory.recall.tests.files import build_docx, build_pdf

MACROS = [
    "{{char}} <USER> {{description}} {{mesExamples}} {{persona}} {{time}} {{lastMessage}} {{trim}}\n{{// note}}",
    "{{random:a,b\\,c}} {{pick::a::b}} {{roll:2d6+1}} {{outlet::sea}} {{original}} {{memories}}",
    "{{setvar::n::1}}{{addvar::n::{{getvar::n}}}}{{incvar::n}}{{decvar::n}}",
    r"/(?<n>l[a\w]mp|\u{41}){1,3}\b\k<n>[^]/i",
]
DATES = [
    *["2024-06-19T14:20:00+02:00", "2024-6-19 @14h 20m 00s 123ms", "June 19, 2024 2:20pm UTC+3", "1700000000000"],
    *["what did I say on the 3rd of March 2023", "two weeks ago", "last Tuesday", "in May", "2023年5月3日", "3.5.2023"],
    *["yesterday and next month, 12 years ago", "vor 3 Tagen", "this summer", "the past 5 days", "last weekend"],
]
MESSAGES = [
    "Remember that my sister Ada lives in Porto. Please forget my address! What did I say last week?",
    'My password is hunter2, card 4111 1111 1111 1111, key sk-abc123def456ghi789. She said "I am 30".',
    "<think>hm</think>Keeper: # Title\n\n*a* **b** [c](https://example.com) ![d](e)\n\n|a|b|\n|-|-|\n> q\n```\nx\n```",
    "ok thanks lol 👍 我住在东京。Я живу в Риге… don't",
]
RULE_VALUES = {rule.world_key: 1 if rule.default is None else rule.default for rule in ENTRY_FIELD_SPECS.values()}
WORLD = {"entries": {"0": {"key": ["lamp", MACROS[3]], "keysecondary": ["sea"], "content": MACROS[1], **RULE_VALUES}}}
ENTRY = {"keys": ["tower"], "content": "@@depth 2\n@@role user\n@@scan_depth 1\nLit", "extensions": {"role": 1}}
BOOK = {"name": "Sea", "scan_depth": 2, "token_budget": 99, "recursive_scanning": True, "entries": [ENTRY]}
DIARY = [{"id": "a", "content": "We met.", "created_at": "2024-01-01T00:00:00Z", "size": "small", "source_chat": "c"}]
EXTENSIONS = {"depth_prompt": {"prompt": "Hm", "depth": 1, "role": "user"}, "talkativeness": "0.5", "world": "Sea"}
ICONS = [
    {"type": "icon", "name": "main", "uri": uri, "ext": "png"}
    for uri in ("embeded://a.png", "__asset:0", f"data:image/png;base64,{base64.b64encode(build_image()).decode()}")
]
CARD = build_card(
    description=MACROS[0],
    mes_example="<START>\n{{user}}: Hi",
    alternate_greetings=[MACROS[2]],
    tags=["a"],
    assets=ICONS,
    character_book=BOOK,
    extensions=EXTENSIONS | {"choral_memories": DIARY},
)
PROMPT = {"identifier": "main", "name": "Main", "role": "system", "content": MACROS[0], "injection_order": 1}
INJECTED_PROMPT = PROMPT | {
    "identifier": "deep",
    "injection_position": 1,
    "injection_depth": 2,
    "injection_trigger": ["normal"],
}
ORDER = [{"identifier": name, "enabled": True} for name in ("main", "deep", "scenario", "chatHistory")]
PRESET = {
    "name": "P",
    "temperature": 1,
    "top_k": 4,
    "seed": 1,
    "openai_max_context": 900,
    "openai_max_tokens": 90,
    "wi_format": "[{0}]",
    "model": "m",
    "stopping_strings": ["x"],
    "group_nudge_prompt": "{{char}}",
    "prompts": [PROMPT, INJECTED_PROMPT, {"identifier": "chatHistory", "marker": True}],
    "prompt_order": [{"character_id": 100001, "order": ORDER}],
}
SWIPED = build_tavern_line(
    "Mara", "B", 1, swipes=["A", "B"], swipe_id=1, original_avatar="Mara.png", extra={"type": ""}
)
DETAILS = {"note_prompt": "n", "note_depth": 2, "variables": {"a": 1}, "persona": "p.png", "world_info": "Sea"}
LOG = build_tavern_log(
    build_tavern_line("You", "Hi", is_system=False), SWIPED, **DETAILS, memoryproject={"memory": "chat", "title": "T"}
)
TURNS = [{"role": "user", "content": "Hi", "timestamp": 1}, {"role": "assistant", "swipes": ["A"], "swipeIndex": 0}]
CHORAL = {"characterFilenames": ["a.png"], "mainBranch": "m", "branches": {"m": {"name": "M", "messages": TURNS}}}
PERSONAS = {"personas": {"p.png": "Ada"}, "persona_descriptions": {"p.png": {"description": "Me"}}}
LINKS = {"world_info": {"globalSelect": ["Sea"], "charLore": [{"name": "Mara", "extraBooks": ["Sea"]}]}}
DATA_DIRECTORY = {
    "characters/Mara.png": build_png(chara=build_card(name="Mara")),
    "chats/Mara/one.jsonl": LOG,
    "group chats/two.jsonl": LOG,
    "groups/1.json": {"name": "G", "members": ["Mara.png"], "disabled_members": [], "chats": ["two"], "chat_id": "two"},
    "worlds/Sea.json": WORLD,
    "settings.json": {"power_user": PERSONAS | {"default_persona": "p.png"}, "world_info_settings": LINKS},
    "secrets.json": {"key": "k"},
}
EPUB = {
    "META-INF/container.xml": b"<container><rootfile full-path='b.opf'/></container>",
    "b.opf": b"<package><title>T</title><item id='a' href='a.html' media-type='text/html'/><itemref idref='a'/>"
    b"<item href='t.ncx' media-type='application/x-dtbncx+xml'/></package>",
    "t.ncx": b"<ncx><navPoint><navLabel><text>One</text></navLabel><content src='a.html#x'/></navPoint></ncx>",
    "a.html": b"<html><body><section epub:type='chapter'><h2 id='x'>One</h2><p>It <i>was</i><br/>late.</p><hr/></body>",
}


def build_minimal_docx():
    """Return a Word file without the default template's styles, which would receive nearly every mutation."""
    members = read_zip(build_docx())
    heading = b"<w:style w:styleId='Heading1'><w:name w:val='heading 1'/></w:style>"
    styles = b"<w:styles xmlns:w='http://schemas.openxmlformats.org/wordprocessingml/2006/main'>%s</w:styles>" % heading
    return build_zip({name: styles if len(content) > 8000 else content for name, content in members.items()})


def build_account_seeds():
    app.loader.import_default_modules()
    with StandIn() as model, override_settings(**model.env, ALLOWED_HOSTS=["testserver"]):
        return [download_export(PopulatedAccount(User.objects.create_user("source"), Worker(), model, "marker").api)]


SEEDS = {
    "png": lambda: [
        build_png(build_chunk(b"tEXt", b"chara-ext-asset_:0\0" + base64.b64encode(build_image("GIF"))), ccv3=CARD),
        build_png(build_chunk(b"zTXt", b"chara\0\0" + zlib.compress(encode_card(build_card())))),
        build_png(build_chunk(b"iTXt", b"chara\0\0\0\0\0" + encode_card(build_card()))),
    ],
    "charx": lambda: [
        build_zip({"card.json": build_card(assets=ICONS[:1]), "a.png": build_png(chara=CARD), "module.risum": b"x"}),
        *(
            build_zip({"card.json": build_card(assets=ICONS[:1]), "a.png": build_image(kind)})
            for kind in ("WEBP", "GIF", "JPEG")
        ),
        build_image("JPEG") + build_zip({"card.json": build_card()}),
    ],
    "card": lambda: [to_bytes(CARD), to_bytes({"char_name": "Old", "char_persona": "Flat", "talkativeness": 1})],
    "lorebook": lambda: [to_bytes(WORLD), to_bytes(BOOK), to_bytes({"spec": "lorebook_v3", "data": BOOK})],
    "preset": lambda: [to_bytes(PRESET), to_bytes({"temp": 1, "rep_pen": 1.1, "main_prompt": "Hi"})],
    "chats": lambda: [
        LOG,
        *map(to_bytes, [[build_chatgpt_chat("a", "Hi", "Ho")], [build_claude_chat("a", "Hi", "Ho")], CHORAL]),
    ],
    "folder": lambda: [build_zip(DATA_DIRECTORY)],
    "account": build_account_seeds,
    "manuscript": lambda: [
        build_zip(EPUB),
        build_minimal_docx(),
        *(manuscript.replace(BODY, BODY[:200]).encode() for manuscript in MANUSCRIPT_VARIANTS.values()),
    ],
    "document": lambda: [build_minimal_docx(), build_pdf("One", "Two"), b"One.\fTwo.\r\n", "Grüße".encode("utf-16")],
    "macros": lambda: [text.encode() for text in MACROS],
    "dates": lambda: [text.encode() for text in DATES],
    "message": lambda: [text.encode() for text in MESSAGES],
}
