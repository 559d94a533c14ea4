//! The manual's examples are run, and its links lead somewhere.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{AGENTCTL, Sandbox, repository};

const CODEX: &str = r#"cat >/dev/null; echo '{"type":"thread.started","thread_id":"a-thread"}'
echo '{"type":"item.completed","item":{"type":"agent_message","text":"done"}}'
echo '{"type":"turn.completed"}'"#;
const SSH: &str =
    r#"for line; do :; done; cd "$HOME/far"; exec env -i HOME="$PWD" PATH="$PATH" sh -c "$line""#;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    pages
        .chain(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)))
        .map(read)
        .collect()
}

/// The `sh` blocks that use agentctl. The others build or test it, as CI does.
fn examples(page: &str) -> String {
    let blocks = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.filter(|block| block.lines().any(|line| line.starts_with("agentctl "))).collect()
}

/// A home with a stand-in for everything that the examples name.
fn furnished() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.claude("echo done", "echo done again");
    for (name, script) in [
        ("codex", CODEX),
        ("ssh", SSH),
        ("make", "echo made"),
        ("multica", r#"cat >/dev/null; echo '{"id":"issue-1"}'"#),
        ("wake-me", "cat >/dev/null"),
    ] {
        sandbox.script(name, script);
    }
    fs::rename(sandbox.path("bin/wake-me"), sandbox.path("project/wake-me")).unwrap();
    sandbox.write("far/src/app/Makefile", "");
    sandbox.config(json!({}));
    sandbox.repository();
    sandbox
}

#[test]
fn every_example_runs() {
    let mut ran = 0;
    // The reference's examples name IDs that do not exist. The parser's own tests check those.
    for (path, page) in pages().into_iter().filter(|(path, _)| !path.ends_with("commands.md")) {
        let script = examples(&page);
        if !script.is_empty() {
            let sandbox = furnished();
            let id = sandbox.launch("gate never");
            let shell = sandbox.program("sh", ["-exc", &script]).env("ID", id).run();
            assert!(shell.code == 0, "{}: {}\n{}", path.display(), shell.stderr, shell.text());
            ran += 1;
        }
    }
    assert!(ran >= 8, "only {ran} pages have examples");
}

#[test]
fn every_link_leads_to_a_file() {
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| !target.starts_with("https:")) {
            assert!(path.with_file_name(target).exists(), "{}: {target}", path.display());
        }
    }
}

#[test]
fn the_demo_shows_the_main_job() {
    let shown =
        Sandbox::new().program(repository().join("demo"), [AGENTCTL]).run().success().text();
    let mut rest = shown.as_str();
    for step in [
        "without collecting",
        "$ agentctl inbox",
        "tests",
        "\n2 of 40",
        "My child says: 2 of 40",
        "Nothing needs you",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in {shown}")).1;
    }
}
