//! A request key is reused only if the launch hashes to the digest that was stored with the key.
//!
//! These digests are the ones that release 7f3b194 stored. If one changes, repeating that launch
//! after an upgrade is refused as a conflict. So mend the code, and never the digest.

use agentctl_journal::internal::Snapshot;
use serde_json::json;

use super::Hosts;

const FIRST_TURN: &str = "exec-deer-million-recall-hazard-tortoise-sentence";
const SECOND_TURN: &str = "exec-amazing-alter-punch-profit-bamboo-rent";

const LAUNCHES: [(&str, &str); 8] = [
    ("run --cwd / -- true", "83f843917fbad2985ecd53cb44b50a0d92ff41598104d477b74499f633032fea"),
    (
        "run --cwd / --service --on-parent-exit abandon -- true",
        "3bb4c5ae3e608df6d1e2f052c8f9881bfa2cd68c826f694a7119b99f9ea5f1fc",
    ),
    (
        "run --cwd / --timeout 1h --label b --label a --pool p --max-parallel 2 --retries 1 \
         --retry-delay 1.5ms --on-parent-exit cancel --cancel-children -- true",
        "0bda770cbc18ed9956880f10eb83d4562f10877ca9ae4b9267b3e7f946b641fc",
    ),
    (
        "delegate --cwd / --harness claude --model m --access coding --detach -- --verbose",
        "45741282dcd2878b9fadfc283d43b74755084897b67b84a85fdf37eba1916202",
    ),
    (
        "run --host far --cwd project --worktree --branch fix -- true",
        "5c6a98a0b578b3652257b87cac9e2a49e1b69798b0b33304c0e7f936202487e9",
    ),
    (
        "delegate --host far --cwd project --harness claude --model m --access coding \
         --execution-id FIRST -- --verbose",
        "c3f40a34589474299d5108ecaf2147e8d50d84bbab9a50265f0de217d7e4265e",
    ),
    (
        "continue FIRST --execution-id SECOND",
        "243b1aa42f3e60cd2fc493673f4ab306580209884310e43a153d039825e7045e",
    ),
    (
        "continue SECOND --model n --access read_only --cwd project",
        "b222b4df35214a1cfa12796603e18a8520c96748976d26bd89d9b09f6282d195",
    ),
];

#[test]
fn every_kind_of_launch_has_the_input_digest_that_the_release_gave_it() {
    let Hosts { near, far } = Hosts::new();
    // The program's path is among a local turn's inputs, so it must be the same in every sandbox.
    let adapters = json!({"claude": {"executable": "/usr/bin/true"}});
    near.config(json!({"profiles": {"default": {"adapters": adapters}}}));
    far.repository();
    far.claude("echo Done.", "echo Again.");
    let journal = near.journal();
    for (launch, digest) in LAUNCHES {
        let launch = launch.replace("FIRST", FIRST_TURN).replace("SECOND", SECOND_TURN);
        let mut words: Vec<_> = launch.split(' ').collect();
        words.insert(1, "--prompt-stdin");
        let id = near.agentctl(words).stdin("input\n").run().id();
        let read = |snapshot: &Snapshot<'_>| snapshot.execution(id.parse().unwrap());
        let stored = journal.read(journal.busy_deadline(), read).unwrap().input_digest;
        assert_eq!(stored.to_string(), format!("sha256:{digest}"), "{launch}");
    }
}
