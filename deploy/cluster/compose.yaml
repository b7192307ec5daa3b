# Two nodes, PostgreSQL and Caddy. Set MCPOLLY_DOMAIN and POSTGRES_PASSWORD, such as in `.env` here.
name: mcpolly-cluster

x-node: &node
  extends:
    file: ../compose.yaml
    service: mcpolly
  ports: !reset []
  environment:
    MCPOLLY_DATABASE_URL: postgresql://mcpolly@postgres/mcpolly
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    MCPOLLY_PUBLIC_URL: https://${MCPOLLY_DOMAIN:?}
  depends_on:
    postgres:
      condition: service_healthy

services:
  # They share the volume `data`, which has the signing key and the embedding model.
  node1: *node
  node2: *node

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mcpolly
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql
    shm_size: 256m
    healthcheck:
      # Over TCP, which the server that sets up a new database does not answer.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "mcpolly"]
      interval: 2s
      retries: 60

  caddy:
    image: caddy:2
    restart: unless-stopped
    ports:
      - 80:80
      - 443:443
    environment:
      MCPOLLY_DOMAIN: ${MCPOLLY_DOMAIN:?}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - caddy:/data

volumes:
  data:
  postgres:
  caddy:
