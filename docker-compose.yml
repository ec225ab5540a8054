# The cluster on one machine. docs/cluster.md shows how to make the secrets, which have no defaults.

x-hardened: &hardened
  init: true
  restart: unless-stopped
  security_opt: [no-new-privileges:true]

x-tildefit: &tildefit
  <<: *hardened
  build: .
  cap_drop: [ALL]
  volumes:
    - /data # each container's own: copies of files, and bodies on their way
    - compiled:/cache
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    s3: {condition: service_healthy}

x-settings: &settings
  TILDEFIT_DATABASE_URL: postgresql://tildefit:${POSTGRES_PASSWORD:?set it to a secret}@postgres:5432/tildefit
  TILDEFIT_BROKER_URL: redis://:${REDIS_PASSWORD:?set it to a secret}@redis:6379/0
  TILDEFIT_S3__ENDPOINT: http://s3:8333
  TILDEFIT_S3__BUCKET: tildefit
  TILDEFIT_S3__ACCESS_KEY: tildefit
  TILDEFIT_S3__SECRET_KEY: ${S3_SECRET_KEY:?set it to a secret}
  TILDEFIT_WORKERS:

services:
  api:
    <<: *tildefit
    command: [tildefit, serve]
    stop_grace_period: 125s # a request under way may run for 120 s
    ports:
      - 127.0.0.1:8000:8000
    environment:
      <<: *settings
      TILDEFIT_API_KEYS: ${TILDEFIT_API_KEYS:?set it to tenant:key}
      TILDEFIT_CORS_ORIGINS:

  worker:
    <<: *tildefit
    command: [tildefit, worker, --port, "8000"]
    stop_grace_period: 20s # a job under way gets 10 s, and then goes back to the queue
    deploy: {replicas: 2}
    environment: *settings

  postgres:
    <<: *hardened
    image: postgres:18
    environment:
      POSTGRES_USER: tildefit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a secret}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tildefit]
      interval: 5s
      start_period: 1m

  redis:
    <<: *hardened
    image: redis:8
    # It saves nothing, since its messages only wake workers.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it to a secret}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it to a secret}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
      start_period: 1m

  s3:
    <<: *hardened
    image: chrislusf/seaweedfs:4.18
    # Only its S3 port asks for a key, so the others stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: tildefit
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it to a secret}
    volumes:
      - objects:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m

volumes:
  compiled:
  database:
  objects:
