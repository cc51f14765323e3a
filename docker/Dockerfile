# Sumac's image. Build it from the repository's root; docs/docker.md has the arguments.
ARG BASE_IMAGE=debian:bookworm-slim
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2
ARG TOOLCHAIN_IMAGE=toolchain

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${BASE_IMAGE} AS base
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# Rust, nvcc and a prebuilt RocksDB. None of them needs a GPU or a driver.
FROM base AS toolchain
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends g++ jq libclang-dev
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN create() { micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"; } \
    && create /opt/rust rust=1.95 \
    && create /opt/rocksdb 'rocksdb=11.8.1=*default' \
    && create /opt/cuda cuda-version=13.0 cuda-nvcc-tools cuda-nvcc-dev_linux-64 \
        cuda-cudart-dev cuda-cudart-static cuda-cccl cuda-cuobjdump
ENV PATH=$PATH:/opt/rust/bin:/opt/cuda/bin \
    NVCC=/opt/cuda/bin/nvcc \
    ROCKSDB_LIB_DIR=/opt/rocksdb/lib \
    LZ4_LIB_DIR=/opt/rocksdb/lib \
    CARGO_TARGET_DIR=/target

# The workspace with every crate emptied but the kernels, which are slow to compile. Most changes
# to the source leave it as it was, and so the next stage stays cached.
FROM base AS outline
COPY . /src
WORKDIR /src
RUN find . -type f ! -path './gpu-kernels/*' ! -name 'Cargo.*' ! -name lib.rs ! -name main.rs -delete \
    && find . -type d -empty -delete \
    && for file in $(find . -name '*.rs' ! -path './gpu-kernels/*'); do echo 'pub fn main() {}' >"$file"; done

FROM ${TOOLCHAIN_IMAGE} AS dependencies
ARG SUMAC_CUDA_ARCHS
RUN rm -rf /src /out
COPY --from=outline /src /src
WORKDIR /src
RUN cargo build --release --locked --package sumac

FROM dependencies AS builder
ARG SUMAC_CUDA_ARCHS
COPY . .
# Cargo goes by timestamps, and the real files may be older than the empty ones.
RUN find . -type f ! -path './gpu-kernels/*' -exec touch {} + \
    && cargo build --release --locked --package sumac
RUN docker/pack /target/release/sumac /out

FROM base AS runtime
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home --shell /usr/sbin/nologin sumac \
    && install -d -o sumac -g sumac -m 700 /data /backup /tokens
COPY --from=builder /out /
LABEL org.opencontainers.image.title=Sumac \
      org.opencontainers.image.description="A GPU proving appliance"
# SUMAC_CONTAINED lets the daemon listen without TLS, since Docker decides where the port is published.
# Clients and workers in the image still send no token over plain HTTP to another host.
ENV SUMAC_DIR=/data/service \
    SUMAC_STATE_DIR=/data/state \
    SUMAC_LISTEN=0.0.0.0:7370 \
    SUMAC_CONTAINED=true \
    SUMAC_BACKEND=cuda \
    SUMAC_INIT=true
# Without NVIDIA_VISIBLE_DEVICES, NVIDIA's runtime passes no GPU and no driver through. Some Kubernetes
# device plug-ins, such as GKE's, only mount the driver at /usr/local/nvidia. NVIDIA_REQUIRE_CUDA is
# left out: it would keep every command from starting on an old driver, and `doctor` from saying why.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 7370
# The first start makes the proving keys, which is slow at production sizes.
HEALTHCHECK --interval=10s --timeout=10s --start-period=2h CMD ["sumac", "ready"]
# Without tini, a command that has no handler for a signal would ignore it, as process 1.
ENTRYPOINT ["tini", "--", "sumac"]
CMD ["serve"]
