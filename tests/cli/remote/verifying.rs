use serde_json::json;

use super::{Hosts, answer};

#[test]
fn the_host_runs_the_check_and_the_repairs_and_its_evidence_comes_back() {
    let hosts = Hosts::new();
    hosts.far.repository();
    hosts.far.claude("echo All tests pass.", "touch fixed; echo Mended.");
    let delegate = |flags: &[&str]| {
        let words = ["delegate", "--host", "far", "--harness", "claude", "--cwd", "project", "Go."];
        hosts.near.run([&words, flags].concat())
    };
    delegate(&["--repairs", "1"]).error(2, "repairs_without_check");
    let failed = delegate(&["--verify", "echo product=$((6 * 7)); test -e fixed"]);
    failed.error(11, "verification_failed");
    let id = failed.json["error"]["details"]["id"].as_str().unwrap();
    assert_eq!(hosts.near.run(["logs", id, "--verify", "--content"]).text(), "product=42\n");

    let check = "test -e second-round || { touch second-round; false; }";
    let done = hosts.near.ok(["continue", id, "More.", "--verify", check, "--repairs", "1"]);
    let outcome = &done["outcome"];
    let verification = &outcome["verification"];
    assert_eq!(json!([verification["passed"], verification["rounds"]]), json!([true, 2]));
    assert_eq!(answer(&done), "Mended.");
    assert_eq!(outcome["attempts"].as_array().unwrap().len(), 2);

    let diff = || hosts.near.run(["diff", done["id"].as_str().unwrap(), "--json"]).warnings();
    assert_eq!(diff(), [""; 0]);
    hosts.far.write("project/notes", "broken\n");
    assert_eq!(diff(), ["verification_stale"]);
    hosts.both_journals_are_sound();
}
