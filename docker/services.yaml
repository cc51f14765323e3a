# What the three compose files have in common. It is not run by itself.
services:
  confined:
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: { driver: local }

  base:
    extends: confined
    image: ${SUMAC_IMAGE:-sumac}
    # Never a stranger's image of the same name.
    pull_policy: never
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: [BASE_IMAGE, MICROMAMBA_IMAGE, TOOLCHAIN_IMAGE, SUMAC_CUDA_ARCHS]
    stop_grace_period: 2m
    environment:
      - SUMAC_BACKEND
      - SUMAC_LOG
      - SUMAC_LOG_FORMAT

  daemon:
    extends: base
    ports:
      - ${SUMAC_PUBLISH:-127.0.0.1:7370}:7370
    # A setting that names a mount is empty, and so unset, unless there is something to mount.
    environment:
      - SUMAC_APP
      - SUMAC_PROTOCOL
      - SUMAC_SIZES
      # A name turns TLS on, for the daemon and for the commands that are run in its container.
      - SUMAC_TLS_NAME
      - SUMAC_HTTPS=${SUMAC_TLS_NAME:+true}
      - SUMAC_URL=${SUMAC_TLS_NAME:+https://127.0.0.1:7370}
      - SUMAC_ARCHIVE=/backup/journal
      - SUMAC_KEYS=${SUMAC_KEYS_MOUNT:+/keys}
      - SUMAC_CONFIG=${SUMAC_CONFIG_MOUNT:+/etc/sumac/sumac.toml}
    volumes:
      - data:/data
      - ${SUMAC_BACKUP_MOUNT:-backup}:/backup
      - ${SUMAC_KEYS_MOUNT:-/dev/null}:/keys:ro
      - ${SUMAC_CONFIG_MOUNT:-/dev/null}:/etc/sumac:ro
