"""Read the text of an EPUB in spine order."""

import posixpath
import zipfile
from collections import Counter
from urllib.parse import unquote

from lxml import etree

from memoryproject.core.errors import ApplicationError

from .markup import Document, format_heading, parse_xml_member, read_member
from .xhtml import extract_blocks, extract_footnotes, find_italic_classes, parse_html

CONTAINER_PATH, ENCRYPTION_PATH = "META-INF/container.xml", "META-INF/encryption.xml"
# Default titles that authoring tools write when the author sets none.
PLACEHOLDER_TITLES = {"Unknown Title", "Unknown", "UNTITLED"}


def read_epub(archive: zipfile.ZipFile) -> Document:
    package_path = parse_xml_member(archive, CONTAINER_PATH).findall(".//{*}rootfile")[0].attrib["full-path"]
    package = parse_xml_member(archive, package_path)
    items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
    spine = [items[ref.get("idref")] for ref in package.iterfind(".//{*}itemref") if ref.get("linear") != "no"]
    page_hrefs = [item.attrib["href"] for item in spine if "html" in item.get("media-type", "")]
    page_paths = list(dict.fromkeys(_resolve_href(package_path, href) for href in page_hrefs))
    _check_not_encrypted(archive, page_paths)
    toc_labels = _read_toc_labels(archive, package_path, list(items.values()))
    stylesheet_hrefs = [item.attrib["href"] for item in items.values() if item.get("media-type") == "text/css"]
    stylesheet_paths = {_resolve_href(package_path, href) for href in stylesheet_hrefs} & {*archive.namelist()}
    italic_class_names = find_italic_classes(read_member(archive, path) for path in stylesheet_paths)
    pages, footnotes = {}, []
    for path in page_paths:
        footnotes += extract_footnotes(page := parse_html(read_member(archive, path)))
        pages[path] = extract_blocks(page, italic_class_names)
    first_blocks = [blocks[0] for blocks in pages.values() if blocks]
    level_counts = Counter(len(block.split()[0]) for block in first_blocks if block.startswith("#"))
    level = level_counts.most_common(1)[0][0] if level_counts else 2
    for path, blocks in pages.items():
        # Many books mark headings only with a CSS class, so fall back to the table of contents label.
        if blocks and path in toc_labels and not any(block.startswith("#") for block in blocks):
            repeats_label = blocks[0].strip("*").casefold() in toc_labels[path].casefold()
            blocks[: int(repeats_label)] = [format_heading(level, toc_labels[path])]
    title = package.findtext(".//{*}title") or ""
    all_blocks = [block for blocks in pages.values() for block in [*blocks, ""]]
    return Document("" if title in PLACEHOLDER_TITLES else title, all_blocks, footnotes)


def _resolve_href(base_path: str, href: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(base_path), unquote(href.partition("#")[0])))


def _check_not_encrypted(archive: zipfile.ZipFile, page_paths: list[str]) -> None:
    if ENCRYPTION_PATH in archive.namelist():
        references = parse_xml_member(archive, ENCRYPTION_PATH).iter("{*}CipherReference")
        if any(unquote(reference.get("URI", "")) in page_paths for reference in references):
            raise ApplicationError(
                "This EPUB is protected by DRM, so its text cannot be read. Use a copy without it.",
                code="file_encrypted",
            )


def _read_toc_labels(archive: zipfile.ZipFile, package_path: str, items: list[etree.Element]) -> dict[str, str]:
    """Map each file path to its table of contents label, for files that have exactly one label."""
    link_labels: list[tuple[str, str]] = []
    for item in items:
        path = _resolve_href(package_path, item.get("href", ""))
        if "nav" in item.get("properties", "").split():
            links = parse_html(read_member(archive, path)).xpath("(//nav)[1]//a[@href]")
            link_labels += [(_resolve_href(path, link.get("href")), "".join(link.itertext())) for link in links]
        elif item.get("media-type") == "application/x-dtbncx+xml":
            for nav_point in parse_xml_member(archive, path).iter("{*}navPoint"):
                source = nav_point.findall("{*}content")[0].get("src", "")
                link_labels.append((_resolve_href(path, source), nav_point.findtext("{*}navLabel/{*}text") or ""))
    entries = {(path, " ".join(label.split())) for path, label in link_labels if label.strip()}
    counts = Counter(path for path, _ in entries)
    return {path: label for path, label in entries if counts[path] == 1}
