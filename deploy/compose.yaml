name: mcpolly

services:
  mcpolly:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        EXTRAS: ${MCPOLLY_EXTRAS:-}
    restart: unless-stopped
    init: true
    # Docker's published ports bypass most firewalls, so this one is for a proxy on the host.
    ports:
      - 127.0.0.1:${PORT:-3000}:3000
    environment:
      MCPOLLY_PUBLIC_URL: ${MCPOLLY_PUBLIC_URL:-}
      MCPOLLY_RETENTION_DAYS: ${MCPOLLY_RETENTION_DAYS:-}
      MCPOLLY_EMBEDDING_MODEL: ${MCPOLLY_EMBEDDING_MODEL:-}
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 30s
    logging:
      driver: local

volumes:
  data:
