from environ import Env

env = Env()

ANTHROPIC_API_KEY = env.str("ANTHROPIC_API_KEY", default="").strip()
ANTHROPIC_BASE_URL = env.str("ANTHROPIC_BASE_URL", default="").strip()
OPENAI_API_KEY = env.str("OPENAI_API_KEY", default="").strip()
OPENAI_BASE_URL = env.str("OPENAI_BASE_URL", default="").strip()
OPENAI_MODEL = env.str("OPENAI_MODEL", default="").strip()

MODEL_RETRIES = env.int("MODEL_RETRIES", default=2)
MODEL_READ_TIMEOUT_SECONDS = env.float("MODEL_SILENCE_SECONDS", default=300)
# Dollars per account per UTC day. `AccountQuota.daily_cost_cap` overrides it.
DAILY_COST_CAP = env.float("DAILY_COST_CAP") if env.str("DAILY_COST_CAP", default="").strip() else None
