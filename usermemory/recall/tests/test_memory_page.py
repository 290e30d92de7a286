from tests.support.users import create_page_client

CAT = "My cat is called <b>Biscuit</b>"


def test_page_lists_linked_hits_and_forgets_one(account, pages):
    [message] = account.add_indexed_chat(CAT, title="Pets")
    account.add_indexed_chat("The invoice is overdue")

    page = pages.get("/memory", {"q": "cat"}).text
    assert "&lt;b&gt;Biscuit" in page
    assert f'href="{message.get_absolute_url()}">Pets</a>' in page
    assert "The invoice is overdue</div>" not in page

    assert "Forgotten" in pages.post(f"/memory/messages/{message.pk}/forget").text
    assert "Nothing like “cat” is remembered" in pages.get("/memory", {"q": "cat"}).text


def test_other_account_cannot_forget_message(account, stranger):
    [message] = account.add_indexed_chat(CAT)

    assert create_page_client(stranger).post(f"/memory/messages/{message.pk}/forget").status_code == 404
    assert account.search_texts("cat") == [CAT]


def test_page_shows_progress_and_clears_recall(account, pages):
    account.add_chat(CAT)
    assert "1 still being indexed" in pages.get("/memory").text

    assert "Nothing is remembered yet" in pages.post("/memory/clear", follow=True).text
