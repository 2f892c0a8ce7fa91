# docs/deploying.md says how to use this. It refuses to start until the three secrets are in .env.
name: mobilityweb

x-dask-tls: &dask-tls
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /cluster/cluster.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /cluster/cluster.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /cluster/cluster.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /cluster/cluster.pem

x-product: &product
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - home:/data
    - cluster:/cluster:ro
  environment:
    <<: *dask-tls
    DATABASE_URL: postgres://mobilityweb:${POSTGRES_PASSWORD:?put one in .env}@postgis/mobilityweb
    REDIS_URL: redis://:${REDIS_PASSWORD:?put one in .env}@redis:6379/0
    MOBILITYWEB_SECRET_KEY: ${MOBILITYWEB_SECRET_KEY:?put one in .env}
  # For every other setting.
  env_file:
    - path: .env
      required: false

x-worker: &worker
  <<: *product
  depends_on:
    web:
      condition: service_healthy # it has then migrated the database
  healthcheck:
    test: [CMD, mobilityweb, doctor, --health]
    interval: 60s
    timeout: 45s
    start_period: 60s

# These get no password and no data volume: a job sends them what they work on.
x-dask: &dask
  build: .
  init: true
  restart: unless-stopped
  profiles: [cluster] # set COMPOSE_PROFILES=cluster and DASK_SCHEDULER_ADDRESS in .env
  volumes:
    - cluster:/cluster
  environment:
    <<: *dask-tls
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES: "[]"
    DASK_DISTRIBUTED__WORKER__HTTP__ROUTES: "[]"
    DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE: "False" # with nothing to spill, a paused worker would never go on
    DASK_DISTRIBUTED__WORKER__MEMORY__SPILL: "False"
    DASK_DISTRIBUTED__WORKER__MEMORY__TARGET: "False"

services:
  postgis:
    image: postgis/postgis:18-3.6
    command: [postgres, -c, jit=off, -c, shared_buffers=256MB, -c, work_mem=32MB, -c, max_wal_size=4GB]
    restart: unless-stopped
    shm_size: 1gb
    environment:
      POSTGRES_DB: mobilityweb
      POSTGRES_USER: mobilityweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # By TCP, because the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mobilityweb]
      interval: 10s
      start_period: 60s

  redis:
    image: redis:8
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put one in .env}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put one in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 10s

  web:
    <<: *product
    command: [mobilityweb, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      postgis:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/')"]
      interval: 10s
      timeout: 30s
      start_period: 120s

  beat:
    <<: *worker
    command: [mobilityweb, beat]

  worker:
    <<: *worker
    # With the GPU worker, set CPU_WORKER_QUEUES=io,cpu.
    command: [mobilityweb, worker, --queues, "${CPU_WORKER_QUEUES:-io,cpu,gpu}"]

  gpu-worker:
    <<: *worker
    profiles: [gpu] # set COMPOSE_PROFILES=gpu in .env, so that every command reaches it
    command: [mobilityweb, worker, --queues, gpu]
    shm_size: 2gb
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  dask-scheduler:
    <<: *dask
    command:
      - sh
      - -c
      - >-
        test -s /cluster/cluster.pem ||
        openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=mobilityweb -keyout /cluster/cluster.pem -out /cluster/cluster.pem;
        exec dask scheduler --host dask-scheduler --port 8786 --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0
    healthcheck:
      test: [CMD, python, -c, "import distributed; distributed.Client('tls://dask-scheduler:8786', timeout=5).close()"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  dask-worker:
    <<: *dask
    command: [dask, worker, "tls://dask-scheduler:8786", --nworkers, "${DASK_WORKERS:-2}", --nthreads, "1", --no-dashboard]
    depends_on:
      dask-scheduler:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import distributed; assert distributed.Client('tls://dask-scheduler:8786', timeout=5).nthreads()"]
      interval: 60s
      timeout: 20s
      start_period: 60s

volumes:
  cluster:
  database:
  home:
