# What .ci/run and .ci/full share. Between them they run every test, by the words in its name.
# shellcheck shell=bash disable=SC2034 # The scripts that source this use its variables.

export CARGO_INCREMENTAL=0

# Ignored tests with one of these in their name are .ci/run's.
main_clis=(claude codex)
# These wait for minutes, so they run beside each other.
sleepers=(a_held_turn_makes_no_model_request an_idle_session_costs_no_request a_session_that_was_closed)
sweeps=(exhaustive_ privileged_)

step() {
    printf '\n== [%dm%02ds] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"
    "$@"
}

# Runs ignored tests with no network. Cargo cannot download in there, so build first.
ignored_tests() {
    tests/offline cargo test --workspace --offline --tests --no-fail-fast -- --ignored "$@"
}
