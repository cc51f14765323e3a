# shellcheck shell=bash disable=SC2034,SC2154 # `run` and the other parts share variables.
# Which steps there are, in which order they run, and how much of the time each may take.

declare -rA plans=(
    [first]="hardware proof tests ledger-keys e2e-transfer-uniform input e2e-kv"
    [second]="hardware proof prover-alone kernels execute keys audit e2e-payments e2e-orders \
        e2e-kv1 e2e-transfer-zipf e2e-kv-zipf e2e-kv1-zipf"
    [third]="hardware proof e2e-transfer-2 protocols e2e-kv-2"
    [profile]="hardware arithmetic ncu memcheck racecheck initcheck synccheck"
)

# Each step's function, with its arguments.
declare -rA actions=(
    [hardware]=hardware [proof]=proof [tests]=tests [ledger-keys]=ledger_keys [input]=input
    [prover]="suite prover" [prover-alone]="suite prover --alone" [kernels]="suite kernels"
    [arithmetic]=arithmetic [witness]="suite witness" [execute]="suite execute"
    [keys]="suite keys" [verify]="suite verify" [audit]="suite audit"
    [e2e-transfer]="suite e2e --workload transfer"
    [e2e-transfer-uniform]="suite e2e --workload transfer --distribution uniform"
    [e2e-transfer-zipf]="suite e2e --workload transfer --distribution zipf"
    [e2e-payments]="suite e2e --workload debit,credit --distribution uniform"
    [e2e-orders]="suite e2e --workload order --distribution uniform"
    [e2e-kv]="suite e2e --workload kv-get,kv-put --distribution uniform"
    [e2e-kv-zipf]="suite e2e --workload kv-get,kv-put --distribution zipf"
    [e2e-kv1]="suite e2e --workload kv1-get,kv1-put --distribution uniform"
    [e2e-kv1-zipf]="suite e2e --workload kv1-get,kv1-put --distribution zipf"
    [protocols]="suite protocols"
    [e2e-transfer-2]="suite e2e --protocol 2 --workload transfer --distribution uniform"
    [e2e-kv-2]="suite e2e --protocol 2 --workload kv-get,kv-put --distribution uniform"
    [ncu]=profile_kernels [memcheck]="sanitize memcheck" [racecheck]="sanitize racecheck"
    [initcheck]="sanitize initcheck" [synccheck]="sanitize synccheck"
)

# The percentage of the time left that a step of a command may take, if another step follows it.
declare -rA shares=(
    [first tests]=25 [first e2e-transfer-uniform]=70 [third e2e-transfer-2]=50
    [profile arithmetic]=25 [profile ncu]=60 [profile memcheck]=50 [profile racecheck]=50 [profile initcheck]=60
)

# The steps that do what their time allows. If a whole command runs, and not only some of its steps,
# their being cut short does not change the exit status.
declare -rA elastic=([first tests]=1 [first e2e-kv]=1 [third e2e-kv-2]=1)

# The end of the deadline is kept for stopping a program and removing its files.
readonly default_seconds=570 reserve_seconds=5

is_planned() { [[ " ${steps[*]} " == *" $1 "* ]]; }

# conclude OUTCOME WHY: says how the step ends, if not as a plain `ok`. A failure is never replaced.
conclude() {
    [[ $outcome == FAILED ]] || outcome=$1 why=$2
}

# conclude_as_ended [WHAT]: the step ends as its last program did.
conclude_as_ended() {
    if [[ $ending == failed ]]; then conclude FAILED "${1:+$1: }$cause"; else conclude CUT "$cause"; fi
}

# run_step NAME SHARE: runs a step, with a temporary folder of its own.
run_step() {
    local started=$SECONDS action
    step=$1 outcome=ok why='' temporary=$scratch/step
    step_end=$((SECONDS + (deadline - SECONDS) * $2 / 100))
    if ((SECONDS >= deadline)); then
        conclude CUT "not started, because the deadline had passed"
    else
        report "== $step"
        mkdir -p "$temporary"
        read -ra action <<<"${actions[$step]:-suite}"
        "${action[@]}" "${bench_arguments[@]}"
        rm -rf "$temporary"
    fi
    report "== $step: $outcome after $((SECONDS - started)) s${why:+: $why}"
}

# interrupt SIGNAL
interrupt() {
    trap '' INT TERM HUP
    [[ -z $child ]] || log_lines <"$stdout"
    report "== $step: CUT: the runner was stopped by SIG$1${last_line:+, after \"$last_line\"}"
    report "== The results so far are in $out."
    exit 3
}

# Returns the runner's exit status.
run_steps() {
    local index share failures=() cuts=() status=0
    step=${steps[0]} last_line='' deadline=$((${seconds:-$default_seconds} - reserve_seconds))
    trap 'interrupt INT' INT
    trap 'interrupt TERM' TERM
    trap 'interrupt HUP' HUP
    for index in "${!steps[@]}"; do
        [[ $command != steps || -n $seconds ]] || deadline=$((SECONDS + default_seconds - reserve_seconds))
        share=100
        ((index + 1 == ${#steps[@]})) || share=${shares[$command ${steps[index]}]:-100}
        run_step "${steps[index]}" "$share"
        [[ $outcome != FAILED ]] || failures+=("$step")
        [[ $outcome != CUT ]] || cuts+=("$step")
        [[ $outcome != CUT || -n $whole && -n ${elastic[$command $step]:-} ]] || status=3
    done
    report "== Done after $SECONDS s. Failed: ${failures[*]:-none}. Cut short: ${cuts[*]:-none}. The results are in $out."
    ((${#failures[@]} == 0)) || status=1
    return "$status"
}
