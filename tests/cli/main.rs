//! Black-box tests: the real binary, in a sealed environment, with scripted agents.

mod activity;
mod adopted_turn;
mod adopting;
mod asking;
mod await_any;
mod bad_input;
mod bounds;
mod brief;
mod callers;
mod causes;
mod choosing;
mod collecting;
mod continuing;
mod corruption;
#[cfg(target_os = "linux")]
mod cost;
#[cfg(target_os = "linux")]
mod crash;
mod cut_logs;
mod data;
mod digests;
mod doctor;
mod early_returns;
mod embedding;
#[cfg(target_os = "linux")]
mod expiring;
mod faults;
mod files;
mod full_disk;
mod go_tool;
mod guard;
mod habits;
mod harnesses;
mod holding;
mod hooks;
mod inheriting;
mod input;
mod invariants;
mod kept_outcomes;
mod launching;
mod layers;
mod leftovers;
mod log_lines;
mod looking;
mod lost_journal;
mod lost_owner;
mod manual;
mod many;
mod mcp;
mod migration;
mod moving;
mod notify_command;
mod output_limits;
mod phases;
mod processes;
mod prompts;
mod readers;
mod receipts;
mod resuming;
mod retention;
mod reviewing;
mod runtime;
mod sandboxes;
#[cfg(target_os = "linux")]
mod scale;
mod schemas;
mod services;
mod session_hosts;
mod setup;
mod skill;
mod status_line;
mod steering;
mod streaming;
mod subagents;
mod subscriptions;
mod support;
mod terminal;
mod text;
mod tree;
mod two_way;
mod uninstalling;
mod verifying;
mod waking;
mod watch;

#[cfg(not(target_os = "linux"))]
#[test]
#[ignore = "the tracer needs Linux's ptrace"]
fn crash() {
    panic!("run the crash sweeps on Linux");
}
mod multica;
mod references;
mod released;
mod remote;
