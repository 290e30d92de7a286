import sys
import threading

from .server import StandIn

with StandIn(port=int(sys.argv[1])) as model:
    model.delay = float(sys.argv[2]) if sys.argv[2:] else 0
    print(*(f"{name}={value}" for name, value in model.env.items()), flush=True)
    threading.Event().wait()
