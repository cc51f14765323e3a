# The farm test's other parties: Debian's broker, and the proxy that spoils proofs.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends nats-server python3
COPY swap_points.py /
