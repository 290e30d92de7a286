"""Transitive provenance: which replies depend on a text, and withdrawing those that reveal it once it is removed.

Every function here runs in the caller's transaction, under the account's lock.
"""
