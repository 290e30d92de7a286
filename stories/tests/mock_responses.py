"""Mock model responses for every story prompt, at the lengths that the prompts request."""

import re
from itertools import cycle, islice

CAST = {
    "Ines Varga": ["the harbourmaster"],
    "Tobias Reed": ["Toby"],
    "Wren Okafor": [],
    "Aldous Finch": ["the assessor"],
}
NAMES = list(CAST)
PROPS = ["brass whistle", "burnt kettle", "tide table", "left-handed glove", "ferry token", "cracked lantern", "map"]
LOCATIONS = ["the customs shed", "the north pier", "the chapel loft", "the salt works", "the lock-keeper's kitchen"]
FEELINGS = ["wary", "ashamed", "stubbornly hopeful", "tired of lying", "quietly furious", "relieved"]
DIRECTIONS = ["strengthening", "complicated", "deteriorating", "stable"]
PARAGRAPHS = [
    "The tide had been out for an hour when Ines came down to the water, and the boats lay on their sides in the mud "
    "like cattle waiting for rain. She counted them twice, as her father had, and came up one short both times.",
    "“You could simply ask him,” said Toby. He had the ledger open on a barrel and was holding the page flat against "
    "the wind. “People do. I have seen it done, with some success, in other towns.”",
    "Wren said nothing. She had found that if she coiled a rope slowly enough, everyone forgot she could hear, and "
    "she had been coiling this one since breakfast.",
    "At noon Aldous Finch arrived with his umbrella and his list. He admired the view, declined a chair, and asked "
    "*very* gently who had been keeping the light on the night of the storm.",
]


def parse_chapter_number(request):
    return int(re.search(r'(?:chapter number="|^Write chapter )(\d+)', request.text, re.MULTILINE)[1])


def find_cast_id(request, name):
    """Return the id under which the prompt lists `name`, or `name` if the cast lacks it."""
    match = re.search(rf"^(P\d+): {re.escape(name)}\b", request.text, re.MULTILINE)
    return match[1] if match else name


def find_thread_number(request, text):
    return int(re.search(rf"^(\d+)\. \w+: .*{re.escape(text)}", request.text, re.MULTILINE)[1])


def build_chapter_text(number, word_count=120):
    paragraphs = [f"Day {number} began badly.", f"“Never mind the {PROPS[number % 7]},” Ines said, on day {number}."]
    while len(" ".join(paragraphs).split()) < word_count:
        repetition, index = divmod(len(paragraphs) - 2, len(PARAGRAPHS))
        # Recall skips identical passages, so a long chapter must not repeat itself exactly.
        paragraphs.append(PARAGRAPHS[index] + (f" So passed hour {repetition} of day {number}." if repetition else ""))
    return "\n\n".join(paragraphs)


def build_bible(request):
    cast = [
        {"name": name, "aliases": aliases, "description": description, "voice": "Dry and exact, with short sentences."}
        for (name, aliases), description in zip(
            CAST.items(),
            [
                "Runs the harbour as her father did, and trusts nothing that she has not counted herself.",
                "Her clerk and oldest friend, who makes jokes when he is frightened and owes money inland.",
                "A deckhand of seventeen, new to the town, who listens more than anyone supposes.",
                "Sent by the insurers to find out why the light went dark. Courteous, and never off duty.",
            ],
            strict=True,
        )
    ]
    setting = "Saltmere, a silting harbour town in the last years of sail."
    return {"setting": setting, "themes": "What loyalty costs.", "style": "Close third person, past.", "cast": cast}


def build_outline(request):
    first, last = map(int, re.search(r"Outline chapters (\d+) to (\d+)", request.text).groups())
    return {
        "chapters": [
            {
                "title": f"The {PROPS[n % 7].title()}",
                "plan": f"On day {n} the inquiry reaches {LOCATIONS[n % 5]}.",
                "point_of_view": NAMES[n % 4],
            }
            for n in range(first, last + 1)
        ]
    }


def build_voice_notes(number, score=0.9, natural_fit=False):
    flag = {
        "type": "tone_inconsistency",
        "location": f"Never mind the {PROPS[number % 7]}",
        "issue": "Ines has been guarded since the storm, and would not wave away a missing object so lightly.",
        "suggestion": "Have her put the matter off rather than dismiss it, and let Toby notice.",
    }
    missed = {
        "callback": "Toby's joke about how things are done in other towns",
        "location": f"Day {number} began badly",
        "opportunity": "The opening has room for it, and it would fall flat in a telling way now.",
        "natural_fit": natural_fit,
    }
    checks = [{"character": name, "flags": [], "missed_callbacks": [], "authenticity_score": 0.92} for name in NAMES]
    checks[0] |= {"character": "Ines Varga", "flags": [flag], "authenticity_score": score}
    checks[1] |= {"character": "Toby", "missed_callbacks": [missed]}
    note = "The strain between them shows in what they avoid saying, which fits the last two chapters."
    return {
        "voice_checks": checks,
        "relationship_dynamics": [{"relationship": f"Ines and {name}", "note": note} for name in NAMES[1:]],
        "overall_assessment": "The voices hold, though one line of Ines's is lighter than she has any reason to be.",
    }


def build_replacements(request):
    edits = [
        (re.search(r"“Never mind the [^”]+”", request.text)[0], "“We will come back to that,”", "She stays guarded."),
        ("began badly.", "began badly, as Toby said days did not in other towns.", "Calls back to his joke."),
    ]
    return {"replacements": [dict(zip(["find", "replace", "reason"], edit, strict=True)) for edit in edits]}


def build_quality_notes(request):
    assessment = "The dialogue does two jobs at once. The middle scene repeats what the opening has already shown."
    return {"assessment": assessment, "characters": 8, "plot": 7, "prose": 8, "dialogue": 9, "pacing": 6}


def build_notes(**fields):
    """Return ledger notes that are empty except for `fields`."""
    lists = ["new_cast", "characters", "unspoken_things", "new_callbacks", "new_secrets", "thread_updates"]
    return {"summary": "", "overall_tension": "", "power_balance": ""} | {name: [] for name in lists} | fields


def build_character_notes(name, *shifts, **fields):
    blank = {"emotional_state": "", "chapter_experience": "", "new_knowledge": [], "private_thoughts": ""}
    return {"name": name, "relationship_shifts": list(shifts)} | blank | fields


def build_shift(toward, direction="stable", **fields):
    return {"toward": toward, "direction": direction, "detail": "", "unresolved": "", "callback_seed": ""} | fields


def build_thread_update(number, status, *learned_by):
    return {"number": number, "status": status, "context": "", "learned_by": list(learned_by)}


def build_detail(subject, attribute, value, quote, kind="object"):
    return {"subject": subject, "kind": kind, "attribute": attribute, "value": value, "quote": quote}


def build_scene(opening, present, thoughts_of=(), summary=""):
    return {"opening": opening, "present": list(present), "thoughts_of": list(thoughts_of), "summary": summary}


def build_continuity_error(sentence, evidence, evidence_chapter, kind="contradiction"):
    issue = "An earlier chapter says otherwise."
    return {
        "sentence": sentence,
        "issue": issue,
        "kind": kind,
        "evidence": evidence,
        "evidence_chapter": evidence_chapter,
    }


def build_codex_notes(request, number):
    """Return twelve details about the cast, a location and a prop. Half of the attributes are new in each chapter."""
    subjects = [(find_cast_id(request, name), "person") for name in NAMES]
    subjects += [(LOCATIONS[number % 5], "place"), (PROPS[number % 7], "object")]
    return [
        build_detail(subject, attribute, value, PARAGRAPHS[index % 4].partition(". ")[0], kind)
        for index, (subject, kind) in enumerate(subjects)
        for attribute, value in [
            ("last seen", f"At {LOCATIONS[(number + index) % 5]} on day {number}"),
            (f"mark {number}", f"Bears a scratch from the {PROPS[(number + index) % 7]}"),
        ]
    ]


def build_ledger_notes(request):
    """Return four characters, two callbacks and a tension, plus a secret in odd-numbered chapters."""
    number = parse_chapter_number(request)
    location, prop, (first, second) = (
        LOCATIONS[number % 5],
        PROPS[number % 7],
        islice(cycle(NAMES), number % 4, number % 4 + 2),
    )
    characters = [
        build_character_notes(
            find_cast_id(request, name),
            build_shift(
                find_cast_id(request, NAMES[(index + 1 + number % 3) % 4]),
                DIRECTIONS[(number + index) % 4],
                detail=f"Noticed who stayed silent at {location}, and has drawn conclusions",
                unresolved=f"Has not asked what became of the {prop} on day {number}" if name == first else "",
            ),
            emotional_state=f"{FEELINGS[(number + index) % 6]}, and less sure than the day before",
            chapter_experience=f"Was questioned at {location} and gave away more than intended",
            new_knowledge=[f"The {prop} was moved on day {number}, after the light went out"],
            private_thoughts="Wonders how long the others can keep their stories straight",
        )
        for index, name in enumerate(NAMES)
    ]
    # The new status by thread kind and age in chapters. Jokes are used; most hidden props become dormant.
    statuses = {("tension", 3): "resolved", ("secret", 4): "shared", ("joke", 1): "ripe", ("joke", 3): "used"}
    updates = []
    for index, kind, text, source in re.findall(r"^(\d+)\. (\w+): (.*?)\(ch\. (\d+)", request.text, re.MULTILINE):
        status = statuses.get(("joke" if "joke" in text else kind, number - int(source)))
        if "hides" in text and number - int(source) == 4:
            status = "dormant" if int(source) % 3 else "recontextualized"
        if status:
            updates.append(build_thread_update(int(index), status, *([second] if status == "shared" else [])))
    secret = {"secret": f"{first} was at {location} on night {number}, and has denied it", "known_by": [first]}
    return build_notes(
        summary=f"The inquiry reaches {location} on day {number}, and the {prop} turns up where it should not be.",
        characters=characters,
        overall_tension="Rising, as the accounts of the storm stop agreeing",
        power_balance=f"{first} now knows more than the others suppose",
        unspoken_things=["Who was keeping the light", f"Why {second} came back early"],
        new_callbacks=[
            {"moment": f"{first} hides the {prop} on day {number}", "context": "Could turn up at the worst time"},
            {"moment": f"{second}'s joke at {location} on day {number}", "context": "Would sound bitter a second time"},
        ],
        new_secrets=[secret] if number % 2 else [],
        thread_updates=updates,
        codex=build_codex_notes(request, number),
        scenes=[
            build_scene(f"Day {number} began badly", NAMES[:2], NAMES[:1], "Ines counts the boats while Toby watches."),
            build_scene("Wren said nothing", NAMES, NAMES[2:3], "Finch arrives and asks who kept the light."),
        ],
    )


def script_story_responses(model, words=120, revised=()):
    """Script every story prompt. The voice review requests a revision of the chapter numbers in `revised`."""

    def build_review(request):
        number = int(day[1]) if (day := re.search(r"<new_chapter>\nDay (\d+)", request.text)) else 0
        return build_voice_notes(number, 0.7 if number in revised else 0.9)

    def build_draft(request):
        if "<chapter_so_far>" in request.text:
            return "and so the day ended."
        return build_chapter_text(parse_chapter_number(request), words)

    model.default = build_draft
    responses = {
        "Bible": build_bible,
        "Outline": build_outline,
        "VoiceNotes": build_review,
        "Replacements": build_replacements,
        "QualityNotes": build_quality_notes,
        "LedgerNotes": build_ledger_notes,
    }
    for output_type, response in responses.items():
        model.queue_output(output_type, response)


JOKE_CALLBACK = {"moment": "Toby's joke about other towns", "context": "For a tense moment"}
FIRST_CHAPTER_NOTES = build_notes(
    summary="The boats are counted.",
    characters=[
        build_character_notes(
            "the Harbourmaster",
            build_shift("Toby", "deteriorating", unresolved="The unpaid debt"),
            emotional_state="wary",
        ),
        build_character_notes("WREN OKAFOR", new_knowledge=["The rope was cut"], private_thoughts="I should run"),
        build_character_notes("Napoleon", emotional_state="invented"),
    ],
    new_callbacks=[JOKE_CALLBACK],
    new_secrets=[{"secret": "Wren put out the light", "known_by": ["Wren Okafor"]}],
)
