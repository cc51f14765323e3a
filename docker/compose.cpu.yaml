# Sumac on one host with no GPU. See docs/docker.md.
name: sumac

services:
  sumac:
    extends: { file: services.yaml, service: daemon }
    environment:
      - SUMAC_BACKEND=cpu

volumes:
  data:
  backup:
