from conversations.actions.chats import delete_conversation
from conversations.models import Conversation, Message


def test_large_chat_leaves_recall_before_its_rows_are_purged(account, settings):
    settings.MAX_SYNCHRONOUS_DELETE_MESSAGES = 0
    account.add_indexed_chat("My cat is called Biscuit")
    conversation = Conversation.objects.get()
    assert "Biscuit" in account.recall_text("What is my cat called?")

    delete_conversation(conversation)

    assert Message.including_deleted.filter(deleted=True).exists()
    assert "Biscuit" not in account.recall_text("What is my cat called?")
