# Two of each of Pitot's roles on PostgreSQL and NATS, with an S3 server that sends notifications. Ports are published
# on loopback only. No secret has a default; make them once, and then run `docker compose up --build`:
#
#   for name in PITOT_TOKEN POSTGRES_PASSWORD MINIO_PASSWORD NATS_PASSWORD NATS_PUBLISHER_PASSWORD NATS_SUBSCRIBER_PASSWORD
#   do echo "$name=$(openssl rand -hex 24)"; done > .env
#   echo "PITOT_SECRET_KEY=$(openssl rand -base64 32)" >> .env

x-role: &role
  build: .
  # No `init: true`: tasks could read the secrets in that process's environment. The image has an init of its own.
  restart: unless-stopped
  # Longer than Pitot's own grace period.
  stop_grace_period: 60s
  deploy: {replicas: 2}
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_started}
  environment:
    PITOT_CONFIG: /etc/pitot/cluster.toml
    PITOT_TOKEN: ${PITOT_TOKEN:?see the top of this file}
    PITOT_SECRET_KEY: ${PITOT_SECRET_KEY:?see the top of this file}
    PITOT_DB: postgres://pitot:${POSTGRES_PASSWORD:?see the top of this file}@postgres:5432/postgres
    PITOT_NATS: nats://pitot:${NATS_PASSWORD:?see the top of this file}@nats:4222
    PITOT_CONN_LAKE: aws://pitot:${MINIO_PASSWORD:?see the top of this file}@/?endpoint_url=http://minio:9000
  volumes:
    - ./config/cluster.toml:/etc/pitot/cluster.toml:ro
    - ${DAGS:-./examples/s3-landing/dags}:/dags:ro
  healthcheck:
    # Without the environment, for the same reason.
    test: [CMD, /usr/local/libexec/env, -i, /usr/bin/python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7480/healthz')"]
    interval: 10s

services:
  scheduler: {<<: *role, command: [scheduler]}
  triggerer: {<<: *role, command: [triggerer]}
  worker: {<<: *role, command: [worker]}
  server: {<<: *role, command: [server], ports: ["127.0.0.1:7480-7481:7480"]}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: pitot
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pitot, --dbname=postgres]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql/data]

  nats:
    image: nats:2.11
    restart: unless-stopped
    command: [--config, /etc/nats/nats.conf, --store_dir, /data]
    # In quotes, so that NATS does not read a password that starts with a digit as a number.
    environment:
      NATS_PASSWORD: '"${NATS_PASSWORD}"'
      NATS_PUBLISHER_PASSWORD: '"${NATS_PUBLISHER_PASSWORD:?see the top of this file}"'
      NATS_SUBSCRIBER_PASSWORD: '"${NATS_SUBSCRIBER_PASSWORD:?see the top of this file}"'
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./config/nats.conf:/etc/nats/nats.conf:ro
      - nats:/data

  minio:
    # Silo is a maintained fork of MinIO, whose makers publish no more images. It has the same settings, and `mc`.
    image: &minio pgsty/silo:RELEASE.2026-11-12T00-00-00Z
    restart: unless-stopped
    command: [server, /data]
    depends_on: [nats]
    env_file: config/minio.env
    environment:
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
      MINIO_NOTIFY_NATS_PASSWORD_pitot: ${NATS_PUBLISHER_PASSWORD}
    ports: ["127.0.0.1:9000:9000"]
    volumes:
      - minio:/data
      - minio-notifications:/var/lib/minio-notifications

  # Makes the example's bucket and turns on its notifications.
  bucket:
    image: *minio
    restart: on-failure
    depends_on: [minio]
    environment:
      MC_HOST_lake: http://pitot:${MINIO_PASSWORD}@minio:9000
    entrypoint: [sh, -c]
    command:
      - mc mb --ignore-existing lake/landing && mc event add --ignore-existing --event put lake/landing arn:minio:sqs::pitot:nats

volumes:
  postgres:
  nats:
  minio:
  minio-notifications:
