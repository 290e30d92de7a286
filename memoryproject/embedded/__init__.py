"""The services that `manage.py serve` installs and supervises."""
