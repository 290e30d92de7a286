from environ import Env

env = Env()

MAX_COMPLETION_MESSAGES = env.int("MAX_COMPLETION_MESSAGES", default=10_000)
MAX_COMPLETION_CHOICES = env.int("MAX_COMPLETION_CHOICES", default=8)
