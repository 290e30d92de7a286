from environ import Env

env = Env()

LEARNING_ATTEMPTS = env.int("LEARNING_ATTEMPTS", default=6)
# The starter model only selects sentences, which are stored verbatim.
STARTER_QUOTES_ONLY = env.bool("STARTER_QUOTES_ONLY", default=True)

FACT_TOKENS = env.int("FACT_TOKENS", default=900)

PROFILE_TOKENS = env.int("PROFILE_TOKENS", default=500)
PROFILE_MAX_TOKENS = env.int("PROFILE_MAX_TOKENS", default=600)
PROFILE_EVERY_MESSAGES = env.int("PROFILE_EVERY_MESSAGES", default=10)
PROFILE_IDLE_MINUTES = env.float("PROFILE_IDLE_MINUTES", default=30)
PROFILE_MIN_MESSAGES = env.int("PROFILE_MIN_MESSAGES", default=3)
PROFILE_MESSAGES_A_CALL = env.int("PROFILE_MESSAGES_A_CALL", default=10)
PROFILE_ASK_FIRST = env.bool("PROFILE_ASK_FIRST", default=True)
PROFILE_CONTEXT_DAYS = env.float("PROFILE_CONTEXT_DAYS", default=30)
MAX_ANALYZE_MESSAGES = env.int("MAX_ANALYZE_MESSAGES", default=200)

SUMMARY_TOKENS = env.int("SUMMARY_TOKENS", default=1_200)
SUMMARY_REACH = env.int("SUMMARY_REACH", default=2_000)

DIGEST_IDLE_MINUTES = env.float("DIGEST_IDLE_MINUTES", default=PROFILE_IDLE_MINUTES)
