import os

from environ import Env

env = Env()

# A Hugging Face repository or a directory. An empty value selects lexical search only.
RECALL_EMBEDDER = env.str("RECALL_EMBEDDER", default="ibm-granite/granite-embedding-97m-multilingual-r2").strip()
RECALL_THREADS = env.int("RECALL_THREADS", default=min(4, os.cpu_count() or 1))
RECALL_TOKENS = env.int("RECALL_TOKENS", default=3_000)
DOCUMENT_TOKENS = env.int("DOCUMENT_TOKENS", default=1_500)
