"""The admin site, and the staff actions on other users' accounts."""
