"""Every write to a conversation. Each action takes the account's lock and publishes the change."""
