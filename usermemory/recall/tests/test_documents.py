import pytest

from characters.models import Character
from conversations.actions.chats import create_conversation, delete_conversation
from memoryproject.core.errors import TooLargeError
from tests.support.refusals import expect_refusal
from tests.support.users import create_page_client
from usermemory.recall.models import Document, Page, SearchIndex
from usermemory.recall.page_extraction import read_pages
from usermemory.recall.portability import index_pages
from usermemory.recall.source import documents

from .files import build_docx, build_pdf, build_scanned_pdf, build_upload
from .support import count_index_rows

MANUAL = build_pdf("Unpack the kettle and rinse it.", "", "Descale the kettle monthly with white vinegar.")
QUESTION = "How do I descale my kettle?"
LETTER = "Grüße aus Köln, schöne Größe für den Fuß.\n\nWir müssen später über die Gebühren sprechen."


def upload_document(account, name="Manual.pdf", data=MANUAL, **fields):
    response = account.api.post("/api/documents", {"file": build_upload(name, data), **fields}, format="multipart")
    account.worker.run(["index"])
    return response


def search_documents(account, text):
    return account.api.get("/api/documents/search", {"q": text}).json()["data"]


def test_document_is_cited_by_name_and_page(account):
    document = upload_document(account).json()
    assert (document["name"], document["page_count"], document["indexing"]) == ("Manual.pdf", 3, True)
    assert account.api.get(f"/api/documents/{document['id']}").json()["indexing"] is False

    best = account.recall_memories(QUESTION, source=documents)[0]
    description = documents.describe_refs(account.user, [best.ref])[best.ref]

    assert '<passage document="Manual.pdf" page="3">Descale' in documents.render_section(
        account.build_turn(QUESTION), [best]
    )
    assert (description.label, description.url) == ("Manual.pdf, page 3", f"/memory/documents/{document['id']}?page=3")
    assert search_documents(account, "limescale")[0]["page"] == 3
    assert account.api.get(f"/api/documents/{document['id']}/pages").json()["results"][1] == {"number": 2, "text": ""}


def test_documents_and_messages_have_separate_indexes(account):
    upload_document(account)
    account.add_indexed_chat("My kettle is red")

    assert account.search_texts("kettle") == ["My kettle is red"]
    assert account.get_stats() == {"messages": 1, "pending": 0}
    assert "red" not in account.recall_text(QUESTION, source=documents)
    account.api.delete("/api/memory/clear")
    assert "vinegar" in account.recall_text(QUESTION, source=documents)


def test_account_documents_require_assistant_knowledge(account):
    upload_document(account)
    ann = Character.objects.create(owner=account.user, name="Ann")
    bob = Character.objects.create(owner=account.user, name="Bob", knows_user=True)

    assert "vinegar" in account.recall_text(QUESTION, source=documents, speaker=bob)
    assert account.recall_text(QUESTION, source=documents, speaker=ann) == ""
    assert (
        account.recall_text(QUESTION, source=documents, chat=create_conversation(account.user, isolated=True)[0]) == ""
    )


def test_chat_document_is_visible_to_its_speakers_and_deleted_with_chat(account):
    ann = Character.objects.create(owner=account.user, name="Ann")
    chat = create_conversation(account.user, [ann])[0]
    upload_document(account, conversation=chat.pk)
    upload_document(account, "Other.txt", "Tulips")

    assert "vinegar" in account.recall_text(QUESTION, source=documents, speaker=ann, chat=chat)
    assert (
        account.recall_text(QUESTION, source=documents, speaker=ann)
        == account.recall_text(QUESTION, source=documents)
        == ""
    )
    assert len(account.api.get("/api/documents", {"conversation": chat.pk}).json()["results"]) == 1

    delete_conversation(chat)
    assert [hit["text"] for hit in search_documents(account, "kettle")] == ["Tulips"]
    assert SearchIndex.objects.get(kind="documents").size == 1


def test_delete_document_removes_every_passage(account):
    document = upload_document(account).json()
    best = account.recall_memories(QUESTION, source=documents)[0]

    assert account.api.delete(f"/api/documents/{document['id']}").status_code == 204

    assert count_index_rows() == Page.objects.count() == 0
    assert documents.describe_refs(account.user, [best.ref]) == {}


def test_forget_passage_keeps_other_passages(account, worker):
    upload_document(account)

    assert (
        account.api.delete(
            f"/api/documents/passages/{search_documents(account, QUESTION)[0]['passage_id']}"
        ).status_code
        == 204
    )

    assert [hit["page"] for hit in search_documents(account, QUESTION)] == [1]

    SearchIndex.objects.all().delete()
    index_pages(account.user, Page.objects.all())
    worker.run()
    assert [hit["page"] for hit in search_documents(account, QUESTION)] == [1]


def test_other_account_cannot_access_document(account, other):
    pk, passage = upload_document(account).json()["id"], search_documents(account, QUESTION)[0]["passage_id"]
    chat, other_pages = create_conversation(account.user)[0], create_page_client(other.user)

    responses = [
        other.api.get(f"/api/documents/{pk}"),
        other.api.get(f"/api/documents/{pk}/pages"),
        other.api.delete(f"/api/documents/{pk}"),
        other.api.delete(f"/api/documents/passages/{passage}"),
        upload_document(other, conversation=chat.pk),
        other_pages.get(f"/memory/documents/{pk}"),
        other_pages.get("/memory/documents", {"conversation": chat.pk}),
        other_pages.post(f"/memory/documents/{pk}/delete"),
        other_pages.post(f"/memory/passages/{passage}/forget"),
    ]
    documents.forget_ref(other.user, passage)

    assert {response.status_code for response in responses} == {404}
    assert search_documents(other, QUESTION) == other.recall_memories(QUESTION, source=documents) == []
    assert documents.describe_refs(other.user, [passage]) == {}
    assert search_documents(account, QUESTION)[0]["passage_id"] == passage


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("a.pdf", build_scanned_pdf(), "no_text_layer"),
        ("a.pdf", build_pdf("Secret", locked=True), "file_encrypted"),
        ("a.pdf", b"Hello", "file_corrupt"),
        ("a.docx", MANUAL, "file_corrupt"),
        ("a.txt", build_docx(), "unknown_encoding"),
        ("a.txt", b" \r\n", "file_empty"),
        ("a.txt", b"", "validation_failed"),
        ("a.xlsx", b"Hello", "unsupported_file_type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_returns_error_code(account, name, data, code):
    response = upload_document(account, name, data)

    assert response.status_code == 400
    assert response.json()["code"] == code
    assert not Document.objects.exists()


def test_docx_keeps_pages_and_tables():
    assert read_pages("Lease.DOCX", build_docx()) == ["Lease\n\nPets are\twelcome.", "| Rent | 950 euros"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_encodings_are_detected(encoding):
    assert read_pages("Letter.txt", LETTER.replace("\n", "\r\n").encode(encoding)) == [LETTER]


def test_legacy_encoding_must_be_chosen_explicitly(account, pages):
    encoded_letter = LETTER.encode("cp1252")
    assert upload_document(account, "a.txt", encoded_letter).json()["code"] == "unknown_encoding"
    response = pages.post("/memory/documents", {"file": build_upload("a.txt", encoded_letter)}, follow=True)
    assert 'value="cp1252"' in response.text
    assert not Document.objects.exists()

    upload_document(account, "a.txt", encoded_letter, encoding="cp1252")
    pages.post("/memory/documents", {"file": build_upload("b.txt", encoded_letter), "encoding": "cp1252"})

    assert [document.pages.get().text for document in Document.objects.all()] == [LETTER, LETTER]


def test_file_over_unpacked_limit_is_rejected(settings):
    settings.MAX_UNPACKED_BYTES = 40

    for name, data in [("a.docx", build_docx()), ("a.pdf", MANUAL)]:
        with expect_refusal("unpacked_too_large", TooLargeError):
            read_pages(name, data)


def test_pages_upload_show_search_and_delete_documents(account, pages, worker):
    files = [build_upload("Manual.pdf", MANUAL), build_upload("Scan.pdf", build_scanned_pdf())]
    listing = pages.post("/memory/documents", {"file": files}, follow=True).text
    assert all(text in listing for text in ["3 pages", "Indexing", "“Scan.pdf” is a scan"])
    worker.run()
    url = Document.objects.get().get_absolute_url()

    assert "white vinegar" in pages.get(url, {"page": 3}).text
    assert "Manual.pdf, page 3" in pages.get("/memory", {"q": "descale"}).text
    assert "No documents yet" in pages.post(f"{url}/delete", follow=True).text
