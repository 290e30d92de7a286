"""Export the published chapters as one file."""

import io
import re
import uuid
import zipfile

from django.http import HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from memoryproject.core.errors import ConflictError

from ..models import Chapter, Story
from ..prose import render_html

MEDIA_TYPES = {
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "epub": "application/epub+zip",
    "md": "text/markdown; charset=utf-8",
}


def build_export_response(story: Story, file_format: str) -> HttpResponse:
    """Return the book as an attachment. `file_format` is a key of `MEDIA_TYPES`."""
    if not (chapters := list(story.chapters.filter_published().only("story", "number", "title", "content"))):
        raise ConflictError("This story has no chapters to export yet.", code="no_chapters")
    build_file = {"docx": _export_docx, "epub": _export_epub, "md": _export_markdown}[file_format]
    filename = f"{slugify(story.title, allow_unicode=True) or 'story'}.{file_format}"
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return HttpResponse(build_file(story, chapters), MEDIA_TYPES[file_format], headers=headers)


def _sanitize_xml(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)


def _format_heading(chapter: Chapter) -> str:
    return " ".join(f"Chapter {chapter.number}: {chapter.title}".split()).removesuffix(":")


def _export_markdown(story: Story, chapters: list[Chapter]) -> bytes:
    sections = (f"## {_format_heading(chapter)}\n\n{chapter.content}\n" for chapter in chapters)
    return "\n".join([f"# {' '.join(story.title.split())}\n", *sections]).encode()


def _export_docx(story: Story, chapters: list[Chapter]) -> bytes:
    # Imported lazily: most processes never need python-docx and lxml.
    from .word_export import build_docx

    texts = [(_sanitize_xml(_format_heading(chapter)), _sanitize_xml(chapter.content)) for chapter in chapters]
    return build_docx(_sanitize_xml(" ".join(story.title.split())), texts)


def _export_epub(story: Story, chapters: list[Chapter]) -> bytes:
    book_context = {
        "title": story.title,
        "id": uuid.uuid5(uuid.NAMESPACE_OID, f"{story.pk} {story.created_at.isoformat()}"),
        "modified": timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ"),
        "chapters": [{"number": chapter.number, "heading": _format_heading(chapter)} for chapter in chapters],
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def add_member(name: str, template: str, context: dict[str, object]) -> None:
            archive.writestr(name, _sanitize_xml(render_to_string(f"stories/epub/{template}", context)))

        # The EPUB specification requires this member to be first and uncompressed.
        archive.writestr("mimetype", MEDIA_TYPES["epub"], zipfile.ZIP_STORED)
        add_member("META-INF/container.xml", "container.xml", {})
        add_member("book/package.opf", "package.opf", book_context)
        add_member("book/contents.xhtml", "contents.xhtml", book_context)
        for chapter in chapters:
            chapter_context: dict[str, object] = {
                "heading": _format_heading(chapter),
                "text": render_html(chapter.content),
            }
            add_member(f"book/chapter-{chapter.number}.xhtml", "chapter.xhtml", chapter_context)
    return buffer.getvalue()
