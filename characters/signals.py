from django.dispatch import Signal

# Sent with `character` before its deletion is confirmed. Each receiver returns a phrase that counts the rows it will
# also delete, such as "2 one-to-one chats, with 40 messages", or "" if there are none.
character_deletion_planned = Signal()
