"""Write operations of imports. Each transaction is short and holds the account's lock."""
