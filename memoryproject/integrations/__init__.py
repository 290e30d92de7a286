"""Routes through which other programs use an account's memory."""
