FROM python:3.14-slim

ENV PYTHONUNBUFFERED=1 DATA_DIR=/data CACHE_DIR=/cache OPENBLAS_NUM_THREADS=1 MALLOC_ARENA_MAX=1

# A new volume takes its owner and mode from the folder that it covers.
RUN useradd --uid 10001 --create-home memoryproject \
    && install -d -o memoryproject -g memoryproject -m 700 /data /cache

WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir --disable-pip-version-check -r requirements.txt
COPY . .
RUN python -m compileall -q .

USER 10001
EXPOSE 8000
CMD ["granian", "--interface", "asginl", "--no-ws", "--no-access-log", "--workers-kill-timeout", "5", \
     "--host", "0.0.0.0", "--port", "8000", "memoryproject.asgi:application"]
