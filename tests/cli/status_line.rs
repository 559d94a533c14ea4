//! `inbox --count`, the line for a status bar or a prompt.

use crate::support::{Sandbox, repository};

fn count(sandbox: &Sandbox, flags: &[&str]) -> String {
    sandbox.run([&["inbox", "--count"], flags].concat()).success().text()
}

#[test]
fn the_count_is_empty_only_while_nothing_is_open() {
    let sandbox = Sandbox::new();
    assert_eq!(count(&sandbox, &[]), "");
    assert!(sandbox.state().is_empty());

    let slow = sandbox.run(["run", "--detach", "--label", "a", "--", "gate", "end"]).id();
    assert_eq!(count(&sandbox, &[]), "1 running\n");
    let ended = ["true", "true", "false"].map(|script| sandbox.launch(script));
    ended.iter().for_each(|id| _ = sandbox.wait_for_end(id));
    assert_eq!(count(&sandbox, &[]), "1 needs you, 2 ready, 1 running\n");
    assert_eq!(count(&sandbox, &["--label", "a"]), "1 running\n");
    assert_eq!(count(&sandbox, &["--label", "b"]), "");

    sandbox.kill_owner(&slow);
    assert_eq!(count(&sandbox, &[]), "2 need you, 2 ready\n");
    ended.iter().chain([&slow]).for_each(|id| _ = sandbox.run(["await", id]));
    assert_eq!(count(&sandbox, &[]), "");
}

#[test]
fn a_count_that_fails_never_looks_like_an_empty_inbox() {
    let sandbox = Sandbox::new();
    sandbox.write(".local/state/agentctl/journal.redb", "not a journal");
    let ran = sandbox.run(["inbox", "--count"]);
    assert_eq!(ran.text(), "inbox unreadable\n");
    assert!(ran.code > 0 && ran.stderr.contains("journal"), "{ran:?}");
}

#[test]
fn the_manuals_line_for_bash_shows_the_count_in_the_prompt() {
    let sandbox = Sandbox::new();
    let page = std::fs::read_to_string(repository().join("docs/guide.md")).unwrap();
    let line = page.lines().find(|line| line.starts_with("PS1=")).unwrap();
    let rc = sandbox.write(".bashrc", format!("PS1='ready> '\n{line}\n"));
    let bash = sandbox.program("bash", ["--rcfile", rc.to_str().unwrap(), "-i"]);
    let shown = bash.stdin("agentctl run --detach -- gate never\n").run().stderr;
    assert!(shown.contains("\n[1 running] ready> ") && !shown.contains("[]"), "{shown}");
}
