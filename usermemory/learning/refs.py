from collections.abc import Collection

from django.db import models

from conversations.provenance.keys import SourceKind


class RevisionedModel(models.Model):
    """A memory whose text can be changed. A reply's reference to it resolves only while the text is the same."""

    REVISION_MODULUS = 4096

    revision = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        abstract = True

    @property
    def ref(self) -> int:
        return self.pk * self.REVISION_MODULUS + self.revision % self.REVISION_MODULUS


def resolve_refs[Row: RevisionedModel](refs: Collection[int], rows: models.QuerySet[Row]) -> list[Row]:
    row_ids = [ref // RevisionedModel.REVISION_MODULUS for ref in refs]
    return [row for row in rows.filter(pk__in=row_ids) if row.ref in refs]


def resolve_revised_keys(kind: SourceKind, refs: Collection[int], rows: models.QuerySet) -> dict[int, list[int]]:
    """Return the provenance keys of each ref's row, at any revision, and of the messages that row was made from."""
    row_ids = {ref: ref // RevisionedModel.REVISION_MODULUS for ref in refs}
    keys = {row_id: [kind.build_key(row_id)] for row_id in row_ids.values()}
    own_sources, context_sources = (
        rows.filter(pk__in=keys, **{f"{name}__isnull": False}).values_list("pk", f"{name}__message")
        for name in ("sources", "context_sources")
    )
    for row_id, message_id in own_sources.union(context_sources):
        keys[row_id].append(SourceKind.MESSAGE.build_key(message_id))
    return {ref: keys[row_id] for ref, row_id in row_ids.items()}
