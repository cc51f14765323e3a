# shellcheck shell=bash
# Sourced by test-image and test-farm, from the repository's root. Each run is a Compose project of
# its own, and removes that project when it ends. Images stay, as the next run's cache.

image=${SUMAC_IMAGE:-}
unset "${!SUMAC_@}" "${!COMPOSE_@}"
# shellcheck source=scripts/env
source scripts/env

scratch=$(mktemp -d)
# The operator's own .env must not steer a test at real folders.
export COMPOSE_PROJECT_NAME=sumac-test-$$-$RANDOM COMPOSE_DISABLE_ENV_FILE=1 COMPOSE_PROGRESS=quiet
export SUMAC_PUBLISH=127.0.0.1:0 SUMAC_PUBLISH_NATS=127.0.0.1:0 SUMAC_SIZES=smallest

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

for tool in docker curl jq; do
    command -v $tool >/dev/null || fail "this test needs $tool"
done

# Debian 12's docker-compose is version 1, which cannot read these files.
if docker compose version &>/dev/null; then
    compose=(docker compose)
else
    compose=("$sumac_cache/compose/bin/docker-compose")
    [[ -x ${compose[0]} ]] ||
        micromamba create --yes --quiet --prefix "$sumac_cache/compose" \
            --override-channels --channel conda-forge docker-compose ||
        fail "this test needs Docker's Compose plugin, or micromamba to install one"
fi

# No step may take longer than this many seconds.
limit=600
docker() { timeout --foreground "$limit" docker "$@"; }
compose() { timeout --foreground "$limit" "${compose[@]}" "$@"; }
sumac() { docker exec "$(container sumac)" sumac "$@"; }

finish() {
    local status=$?
    ((status == 0)) || compose logs --tail 60 >&2 || true
    compose down --volumes --remove-orphans --timeout 0 || true
    rm -rf "$scratch"
    ((status != 0)) || echo "Passed in $SECONDS seconds."
}
trap finish EXIT

# Builds the image, unless SUMAC_IMAGE named one.
provide_image() {
    export SUMAC_IMAGE=${image:-sumac-test}
    provide_base
    [[ -n $image ]] || limit=14400 COMPOSE_PROGRESS=plain compose build
}

# The Dockerfile's own base images where they can be pulled, and otherwise one made here.
provide_base() {
    [[ -z ${BASE_IMAGE:-} ]] || return 0
    if ! docker image inspect sumac-base &>/dev/null; then
        ! limit=120 docker pull --quiet "$(sed -n 's/^ARG BASE_IMAGE=//p' docker/Dockerfile)" || return 0
        timeout 1800 docker/bootstrap sumac-base
    fi
    export BASE_IMAGE=sumac-base MICROMAMBA_IMAGE=sumac-base
}

# build TAG ARGUMENT...: builds another image on the same base.
build() {
    limit=3600 docker build --quiet --build-arg BASE_IMAGE --build-arg MICROMAMBA_IMAGE --tag "$@" >/dev/null
}

# expect STATUS PATTERN COMMAND...: the command has to exit so, and say so.
expect() {
    local status=0
    "${@:3}" >"$scratch/said" 2>&1 || status=$?
    if ((status != $1)) || ! grep -qE -- "$2" "$scratch/said"; then
        cat "$scratch/said" >&2
        fail "${*:3} exited $status, where $1 and \"$2\" were expected"
    fi
    echo "ok: $(grep -E -m 1 -- "$2" "$scratch/said" | cut -c -200)"
}

# await WHAT COMMAND...: the command has to succeed before the limit.
await() {
    local deadline=$((SECONDS + limit))
    until "${@:2}" &>/dev/null; do
        ((SECONDS < deadline)) || fail "after $limit seconds it is still not so that $1"
        sleep 1
    done
    echo "ok: $1"
}

container() { echo "$COMPOSE_PROJECT_NAME-$1-1"; }

# inspect SERVICE TEMPLATE
inspect() { docker inspect --format "$2" "$(container "$1")"; }

is_healthy() { [[ $(inspect "$1" '{{.State.Health.Status}}') == healthy ]]; }

stop_cleanly() {
    compose stop "$1"
    expect 0 'exited 0$' inspect "$1" "$1 exited {{.State.ExitCode}}"
}

# get PATH: asks the daemon, through the port that was published when it last started.
get() { curl --silent --show-error --fail --noproxy '*' --max-time 10 "http://$address$1"; }

await_daemon() {
    await "the daemon is healthy" is_healthy sumac
    address=$(compose port sumac 7370)
}

# Four requests, which leave alice with 100 EUR and bob with none.
open_accounts() {
    sumac create-asset --asset EUR
    sumac open-account --asset EUR --account alice
    sumac open-account --asset EUR --account bob
    sumac issue --asset EUR --to alice --amount 100
} >/dev/null

# pay REFERENCE: one request.
pay() { sumac transfer --asset EUR --from alice --to bob --amount 1 --reference "$1"; }

verify() { sumac verify http://127.0.0.1:7370 --pins "${1:-/data/service/pins.json}"; }
