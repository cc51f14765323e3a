# shellcheck shell=bash
# What the pages' prose takes for granted. Each terminal of the tests has these functions.

# A failed command ends the shell, so say which it was.
set -E
trap 'echo "exit $? from: $BASH_COMMAND" >&2' ERR
trap 'wait; exit 1' TERM

# eventually COMMAND...: repeats the command until it succeeds, or the latest job has ended.
eventually() {
    until "$@" 2>/dev/null; do
        kill -0 $!
        sleep 0.1
    done
}

# Starts the daemon of this folder's service.
serve() {
    sumac serve &
    eventually sumac ready
}

# Stops the latest job, which has to end cleanly.
stop() {
    kill $!
    wait $!
}

# A running ledger with the asset EUR.
new_ledger() {
    sumac init --dev-keys --sizes smallest
    serve
    sumac create-asset --asset EUR
}

# Opens accounts for alice and bob, and gives her 100 euros.
alice_and_bob() {
    sumac open-account --asset EUR --account alice
    sumac open-account --asset EUR --account bob
    sumac issue --asset EUR --to alice --amount 100
}

pay_rent() {
    sumac transfer --asset EUR --from alice --to bob --amount 12.50 --reference rent "$@"
}

service_id() {
    python -c 'import json; print(json.load(open("sumac-data/pins.json"))["service"])'
}
