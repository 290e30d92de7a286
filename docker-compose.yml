# The processes of `make run`, one to a container. docs/operating.md says how to start it.
name: memoryproject

x-app: &app
  build: .
  init: true
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: postgres://memoryproject:${STORE_PASSWORD:?Put a long random STORE_PASSWORD in .env}@postgres/memoryproject
    REDIS_URL: redis://:${STORE_PASSWORD}@redis
    ALLOWED_HOSTS: ${ALLOWED_HOSTS:-},localhost,127.0.0.1
    # In .env these four describe the host, not the container.
    BIND: 127.0.0.1
    PORT: "8000"
    DATA_DIR: /data
    CACHE_DIR: /cache
  volumes:
    - data:/data
    - cache:/cache
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-worker-health: &worker-health
  test: celery --app memoryproject.celery inspect ping --timeout 20 --destination celery@$$(hostname)
  interval: 60s
  timeout: 30s
  start_period: 30s

services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    # Errors quote statements and values, so they stay out of the log.
    command: >-
      postgres -c jit=off -c random_page_cost=1.1 -c enable_mergejoin=off -c work_mem=16MB
      -c log_min_messages=log -c log_min_error_statement=panic -c log_error_verbosity=terse
    shm_size: 256m
    environment:
      POSTGRES_USER: memoryproject
      POSTGRES_PASSWORD: ${STORE_PASSWORD}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C --locale-provider=builtin --builtin-locale=C.UTF-8
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, which the temporary server of the first start does not listen on.
      test: pg_isready --host 127.0.0.1 --username memoryproject
      interval: 3s
      retries: 20

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    # Nothing is saved: work still to do is a state in Postgres.
    command: [redis-server, --save, "", --requirepass, "${STORE_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${STORE_PASSWORD}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 3s
      retries: 20

  migrate:
    <<: *app
    command: python manage.py migrate --no-input
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *app
    ports:
      - ${BIND:-127.0.0.1}:${PORT:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://localhost:8000/healthz')"]
      interval: 10s
      timeout: 20s
      start_period: 30s

  index-worker:
    <<: *app
    command: celery --app memoryproject.celery worker --queues index --pool solo --without-gossip --without-mingle
    healthcheck: *worker-health

  model-worker:
    <<: *app
    command: >-
      celery --app memoryproject.celery worker --queues model --pool threads
      --concurrency ${BACKGROUND_MODEL_CALLS:-4} --without-gossip --without-mingle
    healthcheck: *worker-health

  beat:
    <<: *app
    command: celery --app memoryproject.celery beat --enable-remote-control
    healthcheck:
      <<: *worker-health
      test: celery --app memoryproject.celery inspect ping --timeout 20 --destination celerybeat@$$(hostname)

  # Fetches the embedder, runs the starter model while no connection is set, and prints the first link.
  models:
    <<: *app
    command: python manage.py serve --only-models

volumes:
  postgres:
  data:
  cache:
