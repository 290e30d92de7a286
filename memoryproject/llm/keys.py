"""Encryption of stored API keys under SECRET_KEY, so that a database dump alone does not reveal them."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


def encrypt_key(key: str) -> str:
    return _build_cipher().encrypt(key.encode()).decode() if key else ""


def decrypt_key(encrypted_key: str) -> str | None:
    """Return the plaintext, or None if neither SECRET_KEY nor a fallback decrypts `encrypted_key`."""
    try:
        return _build_cipher().decrypt(encrypted_key).decode() if encrypted_key else ""
    except InvalidToken:
        return None


def _build_cipher() -> MultiFernet:
    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    digests = (salted_hmac("connection keys", "", secret, algorithm="sha256").digest() for secret in secrets)
    return MultiFernet([Fernet(urlsafe_b64encode(digest)) for digest in digests])
