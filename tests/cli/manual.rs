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

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &str) -> Vec<String> {
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    // A comment in a block of code looks like a heading.
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    let headings = prose.filter(|line| line.starts_with('#'));
    headings
        .map(|heading| heading.chars().filter(is_kept).collect::<String>())
        .map(|heading| heading.trim().to_lowercase().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor =
                || anchors(&fs::read_to_string(&target).unwrap()).contains(&anchor.into());
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_demo_shows_the_main_job() {
    let shown =
        Sandbox::new().program(repository().join("demo"), [AGENTCTL]).run().success().text();
    let mut rest = shown.as_str();
    for step in [
        "its follow-up turn waits",
        "My child says: 2 of 40 tests failed",
        "passed after 1 repair",
        "$ agentctl inbox",
        "agentctl resume",
        "I went on from where I stopped.",
        "\nfixed\n",
        "Nothing needs you",
    ] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in {shown}")).1;
    }
}
