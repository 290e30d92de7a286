"""References that survive an account export.

Passages get new ids on the other server, so a portable ref names a version or a page, and an offset in its text.
"""

import zlib
from collections.abc import Collection, Iterable, Mapping

from django.db.models import QuerySet

from conversations.provenance.keys import PASSAGES_PER_PAGE
from memoryproject.accounts.models import User

from .excerpts import Excerpt, decode_sides, load_full_excerpts, resolve_local_refs
from .models import Passage

MIN_PORTABLE_REF = 2**52
# No two passages of one text start within this many characters, so an offset is stored as its bucket.
OFFSET_STEP = 64
# A portable excerpt ref packs the version id, the offset bucket, the side flags and a checksum.
_BUCKET_COUNT, _SIDE_COUNT, _CHECKSUM_COUNT = 2**12, 4, 2**8
REFS_PER_VERSION = _BUCKET_COUNT * _SIDE_COUNT * _CHECKSUM_COUNT


def resolve_excerpt_refs(refs: Collection[int], owned_passages: QuerySet[Passage]) -> dict[int, Excerpt]:
    """Like `resolve_local_refs`, for both local and portable refs."""
    local_excerpts = resolve_local_refs(filter_local_refs(refs), owned_passages)
    locations = {
        ref: divmod((ref - MIN_PORTABLE_REF) // (_SIDE_COUNT * _CHECKSUM_COUNT), _BUCKET_COUNT)
        for ref in filter_portable_refs(refs)
    }
    passage_ids = _find_passage_ids(locations, owned_passages, "message__current")
    full_excerpts = load_full_excerpts([*passage_ids.values()])
    excerpts = {
        ref: full_excerpts[pk].keep_sides(ref // _CHECKSUM_COUNT)
        for ref, pk in passage_ids.items()
        if pk in full_excerpts
    }
    for ref, current_ref in _encode_excerpts(excerpts, owned_passages).items():
        if current_ref != ref:  # A neighbour has changed.
            excerpts[ref] = Excerpt(excerpts[ref].hit)
    return local_excerpts | excerpts


def decode_portable_ref(ref: int) -> tuple[int, list[int]]:
    """Like `decode_ref`, but return the id of the hit's version."""
    return (ref - MIN_PORTABLE_REF) // REFS_PER_VERSION, decode_sides(ref // _CHECKSUM_COUNT)


def resolve_document_refs(refs: Collection[int], owned_passages: QuerySet[Passage]) -> dict[int, int]:
    """Return the passage id of each local or portable ref that still has a passage."""
    local_ids = owned_passages.filter(pk__in=filter_local_refs(refs)).values_list("pk", flat=True)
    locations = {ref: divmod(ref - MIN_PORTABLE_REF, PASSAGES_PER_PAGE) for ref in filter_portable_refs(refs)}
    return {pk: pk for pk in local_ids} | _find_passage_ids(locations, owned_passages, "page")


def export_excerpt_refs(owner: User, refs: Collection[int]) -> dict[int, int]:
    """Map `refs` to portable ones. One that is portable already stays, since its passage may not be indexed yet."""
    passages = Passage.objects.for_user(owner)
    converted_refs = _encode_excerpts(resolve_local_refs(filter_local_refs(refs), passages), passages)
    return converted_refs | {ref: ref for ref in filter_portable_refs(refs)}


def export_document_refs(owner: User, refs: Collection[int]) -> dict[int, int]:
    rows = Passage.objects.for_user(owner).filter(pk__in=refs, page__isnull=False).values_list("pk", "page", "start")
    converted_refs = {pk: MIN_PORTABLE_REF + encode_page_offset(page_id, start) for pk, page_id, start in rows}
    return converted_refs | {ref: ref for ref in filter_portable_refs(refs)}


def encode_page_offset(page_id: int, start: int) -> int:
    return page_id * PASSAGES_PER_PAGE + start // OFFSET_STEP % PASSAGES_PER_PAGE


def filter_local_refs(refs: Iterable[int]) -> list[int]:
    return [ref for ref in refs if ref < MIN_PORTABLE_REF]


def filter_portable_refs(refs: Iterable[int]) -> list[int]:
    return [ref for ref in refs if ref >= MIN_PORTABLE_REF]


def _find_passage_ids(
    locations: Mapping[int, tuple[int, int]], passages: QuerySet[Passage], field: str
) -> dict[int, int]:
    """`locations` maps each ref to (the value of `field`, offset bucket)."""
    rows = passages.filter(**{f"{field}__in": [pk for pk, _ in locations.values()]}).values_list(field, "start", "pk")
    id_by_location = {(source_id, start // OFFSET_STEP): pk for source_id, start, pk in rows}
    return {ref: id_by_location[location] for ref, location in locations.items() if location in id_by_location}


def _encode_excerpts(excerpts: Mapping[int, Excerpt], passages: QuerySet[Passage]) -> dict[int, int]:
    """Return portable refs. The checksum covers the versions' `saved_at`, which an export preserves."""
    passage_ids = [passage.passage_id for excerpt in excerpts.values() for passage in excerpt.passages]
    rows = passages.filter(pk__in=passage_ids).values_list("pk", "message__current", "message__current__saved_at")
    versions = {pk: (version_id, saved_at) for pk, version_id, saved_at in rows}
    portable_refs = {}
    for ref, excerpt in excerpts.items():
        if all(passage.passage_id in versions for passage in excerpt.passages):
            timestamps = [versions[passage.passage_id][1].timestamp() for passage in excerpt.passages]
            checksum = zlib.crc32(repr(timestamps).encode()) % _CHECKSUM_COUNT
            version_id = versions[excerpt.hit.passage_id][0]
            location = version_id * _BUCKET_COUNT + excerpt.hit.start // OFFSET_STEP % _BUCKET_COUNT
            portable_refs[ref] = (
                MIN_PORTABLE_REF + (location * _SIDE_COUNT + excerpt.side_flags) * _CHECKSUM_COUNT + checksum
            )
    return portable_refs
