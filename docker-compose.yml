# Pitot on PostgreSQL and NATS, with an S3 server, published on loopback only. No secret has a default; make them once:
#
#   for name in PITOT_TOKEN POSTGRES_PASSWORD NATS_PASSWORD MINIO_PASSWORD; do echo "$name=$(openssl rand -hex 24)"; done > .env
#   echo "PITOT_SECRET_KEY=$(openssl rand -base64 32)" >> .env

services:
  pitot:
    build: .
    init: true
    restart: unless-stopped
    # Longer than Pitot's own grace period.
    stop_grace_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_started}
    environment:
      PITOT_TOKEN: ${PITOT_TOKEN:?see the top of this file}
      PITOT_SECRET_KEY: ${PITOT_SECRET_KEY:?see the top of this file}
      PITOT_DB: postgres://pitot:${POSTGRES_PASSWORD:?see the top of this file}@postgres/pitot
      PITOT_NATS: nats://pitot:${NATS_PASSWORD:?see the top of this file}@nats:4222
      PITOT_CONN_LAKE: aws://pitot:${MINIO_PASSWORD:?see the top of this file}@/?endpoint_url=http://minio:9000
    ports: ["127.0.0.1:7480:7480"]
    volumes:
      - ${DAGS:-./examples/s3-landing/dags}:/dags:ro
      - pitot:/state

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: pitot
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pitot]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql/data]

  nats:
    image: nats:2.11
    restart: unless-stopped
    command: [--config, /etc/nats/nats.conf]
    environment:
      NATS_PASSWORD: '"${NATS_PASSWORD}"'
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./config/nats.conf:/etc/nats/nats.conf:ro
      - nats:/data

  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    command: [server, /data]
    env_file: config/minio.env
    environment:
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
      MINIO_NOTIFY_NATS_PASSWORD_pitot: ${NATS_PASSWORD}
    ports: ["127.0.0.1:9000:9000"]
    volumes:
      - minio:/data
      - minio-notifications:/var/lib/minio-notifications

volumes:
  pitot:
  postgres:
  nats:
  minio:
  minio-notifications:
