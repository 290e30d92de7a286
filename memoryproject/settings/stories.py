from environ import Env

env = Env()

STORY_CONTINUITY_TOKENS = env.int("STORY_CONTINUITY_TOKENS", default=4000)
STORY_RECALL_TOKENS = env.int("STORY_RECALL_TOKENS", default=2000)
STORY_BATCH_CHAPTERS = env.int("STORY_BATCH_CHAPTERS", default=3)
STORY_MAX_CHAPTERS = env.int("STORY_MAX_CHAPTERS", default=2000)
STORY_MAX_CHECK_CHARACTERS = env.int("STORY_MAX_CHECK_CHARACTERS", default=200_000)
STORY_MAX_INSTRUCTION_CHARACTERS = env.int("STORY_MAX_INSTRUCTION_CHARACTERS", default=4000)
STORY_STEP_ATTEMPTS = env.int("STORY_STEP_ATTEMPTS", default=3)
# A running worker renews its lease, so this only sets how long a crashed worker's step waits to be retried.
STORY_LEASE_SECONDS = env.float("STORY_LEASE_SECONDS", default=20)
