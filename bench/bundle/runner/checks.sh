# shellcheck shell=bash disable=SC2034,SC2154 # `run` and the other parts share variables.
# The steps that find out whether the host works: `hardware`, `proof` and `tests`.

# Why no card can be opened, and why nothing can be proved, if the tiny proof has shown either.
no_card='' no_prover=''

hardware() {
    {
        echo "$(uname -sr), $(getconf GNU_LIBC_VERSION)"
        echo "$(nproc) cores of $(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)"
        echo "$(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) >> 20)) GiB of memory"
    } | report_lines
    local query=name,driver_version,memory.total,memory.used,power.limit,clocks.max.sm,pcie.link.gen.max
    if [[ -n $emulated ]]; then
        report "   The card is emulated, so no timing here means anything."
    elif ! command -v nvidia-smi >/dev/null; then
        report "   There is no nvidia-smi."
    else
        run_until "$((SECONDS + 20))" nvidia-smi --query-gpu="$query" --format=csv ||
            report "   nvidia-smi failed: $cause"
        report_lines <"$stdout"
    fi
    probe_fsync
}

# Every receipt waits for an fsync in the temporary folder, where the services' stores are.
probe_fsync() {
    local writes=100 started kind free
    read -r kind free < <(df --output=fstype,avail -h "$temporary" | tail -n 1)
    started=$(date +%s%N)
    run_until "$((SECONDS + 10))" dd if=/dev/zero of="$temporary/probe" bs=4096 count="$writes" \
        oflag=sync status=none || { conclude_as_ended "the fsync probe" && return; }
    report "   An fsync takes $((($(date +%s%N) - started) / writes / 1000)) µs in ${TMPDIR:-/tmp} ($kind, $free free)."
}

# Makes a tiny proof. If that fails, each MSM is tried alone, and the first that works is kept.
proof() {
    local msm asked=${SUMAC_CUDA_MSM:-${emulated:+sumac}}
    tiny_proof && return
    [[ $cause != *"back end is unavailable"* ]] || no_card="there is no usable card"
    for msm in sumac sppark; do
        [[ $SUMAC_BACKEND == cuda && -z $no_card && $msm != "$asked" && $ending != deadline ]] || continue
        tiny_proof "SUMAC_CUDA_MSM=$msm" || continue
        prover_settings+=("SUMAC_CUDA_MSM=$msm")
        conclude FAILED "a proof needs SUMAC_CUDA_MSM=$msm, which the steps that follow use"
        return
    done
    no_prover="the tiny proof failed"
    conclude_as_ended "no setting gives a proof"
}

# tiny_proof [VARIABLE=VALUE]: `sumac doctor` makes a known proof on each card, and needs no keys. It
# also fails if the disk is all but full, and then no later step would get far.
tiny_proof() {
    local finding
    if run_until "$((SECONDS + test_seconds))" env "${prover_settings[@]}" "$@" \
        "$sumac" doctor --init --dir "$temporary/service"; then
        grep '^warn  prover' "$stdout" | report_lines
        report "   A tiny proof verified${1:+ with $1}."
        return
    elif [[ $ending == late ]]; then
        ending=failed cause="it hung, and was stopped after $test_seconds s"
    elif finding=$(grep -m 1 '^FAIL' "$stdout"); then
        cause=${finding#*: }
    fi
    report "   There is no tiny proof${1:+ with $1}: $cause"
    return 1
}

# Each test runs alone, in a process of its own: its tables may take all of the card's memory, and a
# hang or a fault then costs only that test. None starts once the step's time is up.
tests() {
    [[ -z $no_card ]] || { conclude skipped "$no_card" && return; }
    if is_planned ledger-keys; then start_ledger_keys; fi
    local file name names passed=0 skipped=0 failed=0 left=0
    for file in "$here"/tests/*; do
        if ! run_until "$((SECONDS + test_seconds))" "$file" --list --format terse; then
            count_test "${file##*/}" "its list of tests"
            continue
        fi
        mapfile -t names < <(sed -n 's/: test$//p' "$stdout")
        for name in "${names[@]}"; do
            if ((SECONDS < step_end)); then one_test "$file" "$name"; else left=$((left + 1)); fi
        done
    done
    local summary="$passed passed, $failed failed, $skipped do not apply here, $left had no time"
    if ((failed)); then
        conclude FAILED "$summary"
    elif ((left)); then
        conclude CUT "$summary"
    else
        conclude ok "$summary"
    fi
}

# one_test FILE NAME: a test does not apply if it is ignored, or needs the emulator and this is a card.
one_test() {
    local needing_a_card=()
    [[ $SUMAC_BACKEND != cuda ]] || needing_a_card=(--include-ignored)
    if [[ $2 == *on_the_emulator_* && -z $emulated ]]; then
        skipped=$((skipped + 1))
    elif ! run_until "$((SECONDS + test_seconds))" "$1" --exact "$2" "${needing_a_card[@]}"; then
        count_test "${1##*/}" "$2"
    elif ! grep -q ' 1 passed' "$stdout"; then
        skipped=$((skipped + 1))
    else
        passed=$((passed + 1))
    fi
}

# count_test FILE NAME: reports and counts a test that did not succeed.
count_test() {
    case $ending in
    deadline) report "   $1, $2: $cause" && left=$((left + 1)) && return ;;
    late) report "   $1, $2: hung, and was stopped after $test_seconds s" ;;
    failed) report "   $1, $2: failed: $cause" && grep -m 2 -A 2 'panicked at' "$stdout" | report_lines ;;
    esac
    failed=$((failed + 1))
}
