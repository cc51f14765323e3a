# A farm: the daemon, a broker, and a worker on this host's GPUs. Another host runs the worker
# alone. See docs/docker.md.
name: sumac

services:
  # Makes the two tokens that a worker needs, apart from the service's other secrets. The others
  # wait for it, so it alone builds the image.
  tokens:
    extends: { file: services.yaml, service: base }
    restart: "no"
    entrypoint:
      - sh
      - -ec
      - |
        umask 077
        for file in /tokens/nats.token /tokens/worker.token; do
          [ -s $$file ] || od -An -N32 -tx1 -w32 /dev/urandom | tr -d ' ' >$$file
        done
    volumes:
      - ${SUMAC_TOKENS_MOUNT:-tokens}:/tokens

  # The broker has no volume: the daemon queues again whatever it loses.
  nats:
    extends: { file: services.yaml, service: confined }
    image: ${NATS_IMAGE:-nats:2-alpine}
    user: 10001:10001
    entrypoint:
      - sh
      - -ec
      - |
        token=$$(cat /tokens/nats.token)
        echo "authorization { token: \"$$token\" }" >/tmp/nats.conf
        exec nats-server -js --store_dir /tmp --config /tmp/nats.conf --http_port 8222
    ports:
      - ${SUMAC_PUBLISH_NATS:-127.0.0.1:4222}:4222
    volumes: &tokens
      - ${SUMAC_TOKENS_MOUNT:-tokens}:/tokens:ro
    depends_on: &after-tokens
      tokens: { condition: service_completed_successfully }

  sumac:
    extends: { file: services.yaml, service: daemon }
    build: !reset null
    environment:
      - SUMAC_NATS=nats://nats:4222
      # The broker is on this project's own network.
      - SUMAC_NATS_PLAIN=true
      - SUMAC_NATS_TOKEN_FILE=/tokens/nats.token
      - SUMAC_WORKER_TOKEN_FILE=/tokens/worker.token
    volumes: *tokens
    depends_on: *after-tokens

  worker:
    extends: { file: services.yaml, service: base }
    build: !reset null
    # The project's own network needs no TLS. With SUMAC_FARM_URL the daemon is on another host, and
    # then the flag, which beats the variable, passes on the operator's choice.
    command: >-
      worker ${SUMAC_FARM_URL:+--plain-http=${SUMAC_PLAIN_HTTP:-false}}
      ${SUMAC_FARM_CA_FILE:+--ca-file=${SUMAC_FARM_CA_FILE}}
    environment:
      - SUMAC_PLAIN_HTTP=true
      - SUMAC_URL=${SUMAC_FARM_URL:-http://sumac:7370}
      - SUMAC_NATS=${SUMAC_FARM_NATS:-nats://nats:4222}
      - SUMAC_NATS_TOKEN_FILE=/tokens/nats.token
      - SUMAC_WORKER_TOKEN_FILE=/tokens/worker.token
      - SUMAC_DIR=/data
      - SUMAC_NAME
    volumes:
      - worker:/data
      - ${SUMAC_TOKENS_MOUNT:-tokens}:/tokens:ro
    depends_on: *after-tokens
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  data:
  backup:
  tokens:
  worker:
