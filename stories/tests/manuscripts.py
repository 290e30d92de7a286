"""One short manuscript in many formats."""

import io
import textwrap
import zipfile

from django.core.files.uploadedfile import SimpleUploadedFile

from stories.manuscripts.files import read_manuscript

from . import mock_responses

BODY = "\n\n".join(mock_responses.PARAGRAPHS)
WRAPPED = "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in mock_responses.PARAGRAPHS)
TITLES = ["Low Water", "The List", "Slack Tide"]


def build_manuscript(heading, body=BODY, numbers="123"):
    return "".join(f"{heading.format(n, title)}\n\n{body}\n\n" for n, title in zip(numbers, TITLES, strict=True))


PLAIN = build_manuscript("Chapter {}. {}")
TOC_LINES = "".join(f"Chapter {n}. {title} ..... {n}0\n" for n, title in enumerate(TITLES, 1))
MANUSCRIPT_VARIANTS = {
    "plain": PLAIN,
    "wrapped": build_manuscript("Chapter {}: {}", WRAPPED),
    "no blank lines": PLAIN.replace("\n\n", "\n"),
    "title below": build_manuscript("CHAPTER {}.\n{}", WRAPPED, ["I", "II", "III"]),
    "spelled": build_manuscript("Chapter {} — {}", numbers=["One", "Two", "Twenty-Three"]),
    "numbers only": build_manuscript("{}\n\n{}"),
    "roman": build_manuscript("{}. {}", numbers=["I", "II", "III"]),
    "no-break spaces": build_manuscript("##\xa0Chapter\xa0{}: {}"),
    "bold": build_manuscript("**Chapter {}: {}**"),
    "markdown": "---\ntitle: Saltmere\n---\n# Saltmere\n\n## Contents\n\n- Low Water\n\n" + build_manuscript("## {1}"),
    "underlined": build_manuscript("{1}\n======"),
    "parts": "# Part One\n\n" + build_manuscript("## {1}").replace("## Slack", "# Part Two\n\n## Slack"),
    "contents": f"SALTMERE\n\nContents\n\n{TOC_LINES}\nFor my mother.\n\n{PLAIN}",
    "contents without a heading": f"{TOC_LINES}\n" + build_manuscript("Chapter {}: {}", WRAPPED),
    "contents in parts": f"Part One\n{TOC_LINES}Part Two\n{TOC_LINES}\nFor my mother.\n\n{PLAIN}",
    "one heading unmarked": build_manuscript("## Chapter {}: {}").replace("## Chapter 2", "Chapter 2"),
    "licence": "Title: Saltmere\n\n*** START OF THE PROJECT GUTENBERG EBOOK X ***\n\n"
    f"{PLAIN}*** END OF THE PROJECT GUTENBERG EBOOK X ***\n\nChapter 1. Terms\n\n{BODY}",
    "copyright": f"Copyright © 2020. All rights reserved.\n\n{PLAIN}This work is licensed under CC BY 4.0.",
}
EXPECTED_CHAPTERS = [(title, BODY) for title in TITLES]


def parse_chapters(data, name="book.txt"):
    return [(chapter.title, chapter.text) for chapter in read_manuscript(SimpleUploadedFile(name, data)).chapters]


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
