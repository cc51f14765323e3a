# Sumac on one host, proving on all its GPUs: `docker compose up`. See docs/docker.md.
name: sumac

services:
  sumac:
    extends: { file: docker/services.yaml, service: daemon }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  data:
  backup:
