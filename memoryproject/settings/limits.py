from environ import Env

env = Env()
MB = 1_000_000

MAX_MESSAGE_CHARACTERS = env.int("MAX_MESSAGE_CHARACTERS", default=200_000)
MAX_UPLOAD_BYTES = env.int("MAX_UPLOAD_BYTES", default=50 * MB)
MAX_UNPACKED_BYTES = env.int("MAX_UNPACKED_BYTES", default=200 * MB)
MAX_IMAGE_PIXELS = env.int("MAX_IMAGE_PIXELS", default=50_000_000)
MAX_ARCHIVE_BYTES = env.int("MAX_ARCHIVE_BYTES", default=2_000 * MB)
MAX_ARCHIVE_UNPACKED_BYTES = env.int("MAX_ARCHIVE_UNPACKED_BYTES", default=10_000 * MB)
MAX_ARCHIVE_MEMBERS = env.int("MAX_ARCHIVE_MEMBERS", default=200_000)
MAX_JSON_DEPTH = env.int("MAX_JSON_DEPTH", default=100)
MAX_PARTS = env.int("MAX_PARTS", default=5_000_000)
MAX_LORE_ENTRIES = env.int("MAX_LORE_ENTRIES", default=200_000)
MAX_MACRO_DEPTH = env.int("MAX_MACRO_DEPTH", default=10)
MAX_MACRO_CHARACTERS = env.int("MAX_MACRO_CHARACTERS", default=5_000_000)
MAX_LORE_REGEX_SECONDS = env.float("MAX_LORE_REGEX_SECONDS", default=0.1)
MAX_REPLIES_A_MINUTE = env.int("MAX_REPLIES_A_MINUTE", default=60)
MAX_ANONYMOUS_BYTES = env.int("MAX_ANONYMOUS_BYTES", default=1 * MB)
MAX_SYNCHRONOUS_DELETE_MESSAGES = env.int("MAX_SYNCHRONOUS_DELETE_MESSAGES", default=500)
# A B-tree entry holds about 2,700 bytes, and a character takes up to four.
MAX_USER_ID_CHARACTERS = min(env.int("MAX_USER_ID_CHARACTERS", default=600), 600)
MAX_INSTRUCTIONS_CHARACTERS = env.int("MAX_INSTRUCTIONS_CHARACTERS", default=20_000)
MAX_SYNCHRONOUS_MOVE_PASSAGES = env.int("MAX_SYNCHRONOUS_MOVE_PASSAGES", default=5_000)
MAX_ACCOUNT_CONNECTIONS = env.int("MAX_ACCOUNT_CONNECTIONS", default=3)
ACCOUNT_LOCK_TIMEOUT_SECONDS = env.float("ACCOUNT_LOCK_TIMEOUT_SECONDS", default=20)
# Postgres allocates its write-ahead log in 16 MB segments, and shuts down if it cannot.
MIN_FREE_DISK_BYTES = env.int("MIN_FREE_DISK_BYTES", default=32 * MB)

# The only routes whose body may exceed MAX_UPLOAD_BYTES.
ARCHIVE_PATHS = ["/api/imports", "/imports"]
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # A long preset posts ten fields per prompt.
