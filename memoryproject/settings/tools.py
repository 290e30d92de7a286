from environ import Env

env = Env()

# The number of model responses in one reply that may call tools. 0 gives models no tools.
MAX_TOOL_ROUNDS = env.int("MAX_TOOL_ROUNDS", default=4)
MAX_TOOL_CALLS_A_ROUND = env.int("MAX_TOOL_CALLS_A_ROUND", default=8)
MAX_TOOL_RESULTS = env.int("MAX_TOOL_RESULTS", default=50)
MAX_TOOL_RESULT_TOKENS = env.int("MAX_TOOL_RESULT_TOKENS", default=4_000)
MAX_TOOL_QUERY_CHARACTERS = env.int("MAX_TOOL_QUERY_CHARACTERS", default=2_000)
TOOL_TIMEOUT_SECONDS = env.float("TOOL_TIMEOUT_SECONDS", default=10)
MAX_FORGET_PROPOSALS = env.int("MAX_FORGET_PROPOSALS", default=50)
MAX_MCP_CALLS_A_MINUTE = env.int("MAX_MCP_CALLS_A_MINUTE", default=120)
MAX_MCP_REQUEST_BYTES = env.int("MAX_MCP_REQUEST_BYTES", default=100_000)

# An object that follows conversations.tools.Toolbox, and objects that follow conversations.memory.MemoryResolver.
MEMORY_TOOLBOX = "usermemory.tools.toolbox.toolbox"
TOOL_MEMORY_RESOLVERS = ["usermemory.tools.resolver.read_messages"]
