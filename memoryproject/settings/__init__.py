"""Django settings, with one module per subject. docs/settings.md lists the environment variables."""

from .api import *
from .chat import *
from .completions import *
from .learning import *
from .limits import *
from .llm import *
from .queue import *
from .recall import *
from .security import *
from .services import *
from .stories import *
from .tokens import *
from .tools import *
from .web import *
