# Laid over compose.farm.yaml by test-farm: workers on the CPU, and two more of them. Paths are
# relative to that file.
services:
  sumac:
    environment:
      - SUMAC_LEASE_SECONDS=8
      - SUMAC_BATCH_DEADLINE_MS=100

  # The one that things happen to.
  worker:
    deploy: !reset null
    environment:
      - SUMAC_BACKEND=cpu
      - SUMAC_NAME=worker

  spare:
    extends: { file: compose.farm.yaml, service: worker }
    deploy: !reset null
    volumes: [/data]
    environment:
      - SUMAC_BACKEND=cpu
      - SUMAC_NAME=spare

  liar:
    extends: spare
    environment:
      - SUMAC_NAME=liar
      - SUMAC_URL=http://proxy:7370

  proxy:
    image: ${NATS_IMAGE}
    command: [python3, /swap_points.py, "7370", "sumac:7370"]
    init: true
