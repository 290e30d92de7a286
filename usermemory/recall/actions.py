from collections.abc import Sequence

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.shortcuts import get_object_or_404

from conversations.actions.messages import forget_messages
from conversations.models import Conversation, Message
from conversations.projects.lookup import refresh_project
from conversations.projects.models import Project
from conversations.provenance.withdrawals import withdraw_dependents
from memoryproject.accounts.models import User, lock_account
from memoryproject.core.text import sanitize_text

from .index import updates
from .models import Document, Page, Passage
from .page_extraction import read_pages
from .provenance import build_passage_removal


def clear_recall(owner: User, project: Project | None = None) -> None:
    """Permanently forget the messages of `project`, or all outside isolated projects. The chats stay readable."""
    messages = (
        Message.objects.filter(conversation__project=project.pk) if project else Message.objects.in_partition(None)
    )
    forget_messages(owner.pk, messages, keep_adopted=True)


def upload_document(
    owner: User,
    file: UploadedFile,
    conversation: Conversation | None = None,
    encoding: str = "",
    project: Project | None = None,
) -> Document:
    name = sanitize_text(file.name or "")
    return add_document(owner, name, read_pages(name, file.read(), encoding), conversation, project)


@transaction.atomic
def add_document(
    owner: User,
    name: str,
    pages: Sequence[str],
    conversation: Conversation | None = None,
    project: Project | None = None,
) -> Document:
    lock_account(owner.pk)
    if conversation:
        conversation = get_object_or_404(Conversation.objects.for_user(owner), pk=conversation.pk)
    elif project:
        refresh_project(project)
    document = Document.objects.create(
        owner=owner, conversation=conversation, project=project, name=name, page_count=len(pages)
    )
    Page.objects.bulk_create(
        (Page(document=document, number=number, text=text) for number, text in enumerate(pages, 1)), batch_size=500
    )
    updates.add_pages(owner.pk, document.pages.all())
    return document


@transaction.atomic
def delete_document(document: Document) -> None:
    lock_account(document.owner_id)
    document.delete()


@transaction.atomic
def forget_passage(owner: User, passage_id: int) -> None:
    """Remove one passage of a document from recall. It stays readable on its page."""
    lock_account(owner.pk)
    passages = Passage.objects.for_user(owner).filter(pk=passage_id, page__isnull=False)
    for page in Page.objects.filter(passages__in=passages):
        passage = passages.get()
        withdraw_dependents(owner.pk, [build_passage_removal(page, passage.start, passage.stop)])
        page.forgotten.append(passage.start)
        page.save(update_fields=["forgotten"])
        updates.remove_passages(passage.search_index, passages)
