//! `setup --remove` leaves the same files, with the same bytes, as there were before `setup`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::Sandbox;

const SETTINGS: &str = ".claude/settings.json";
const SET_UP_ALL: [&str; 7] = ["setup", "claude", "codex", "gemini", "omp", "opencode", "--mcp"];

/// Every name in the home, with the text of each file and the target of each link.
pub fn everything(sandbox: &Sandbox) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    let mut directories = vec![sandbox.home().to_owned()];
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let content = if let Ok(target) = fs::read_link(&path) {
                format!("a link to {}", target.display())
            } else if path.is_dir() {
                directories.push(path.clone());
                "a directory".into()
            } else {
                fs::read_to_string(&path).unwrap()
            };
            found.insert(path, content);
        }
    }
    found
}

#[track_caller]
fn assert_leaves_no_trace(sandbox: &Sandbox) {
    let before = everything(sandbox);
    for detours in [&[][..], &["--no-wake", "--no-mcp", "--mcp"]] {
        sandbox.ok(SET_UP_ALL);
        for flag in detours {
            sandbox.ok(SET_UP_ALL[..6].iter().chain([flag]));
        }
        sandbox.ok(["setup", "--remove"]);
        assert_eq!(everything(sandbox), before);
    }
}

#[test]
fn removal_takes_away_the_files_and_directories_that_setup_made_and_no_others() {
    let sandbox = Sandbox::new();
    assert_leaves_no_trace(&sandbox);

    for directory in [
        ".claude/skills",
        ".gemini/skills/agentctl",
        ".config",
        ".omp/agent/extensions",
        "dotfiles",
    ] {
        fs::create_dir_all(sandbox.path(directory)).unwrap();
    }
    symlink("../dotfiles/not-yet.json", sandbox.path(SETTINGS)).unwrap();
    sandbox.write(".codex/config.toml", "");
    assert_leaves_no_trace(&sandbox);
}

#[test]
fn removal_restores_whatever_was_empty_as_it_was_spelled() {
    for before in [
        "",
        "\u{feff}\r\n",
        "{}",
        "{}\n",
        "{\n}\n",
        r#"{"hooks": {"Stop": []}}"#,
        "{\r\n  \"hooks\": {\r\n    \"Stop\": [\r\n    ],\r\n    \"AfterAgent\": [ ]\r\n  }\r\n}",
        r#"{"hooks": { }, "mcpServers": { }, "mcp": { }, "permissions": { }}"#,
        r#"{"permissions": {"allow": [ ], "deny": []}, "hooks": {"PreToolUse": [], "SessionStart": []}}"#,
    ] {
        let sandbox = Sandbox::new();
        for file in [
            SETTINGS,
            ".claude.json",
            ".codex/hooks.json",
            ".gemini/settings.json",
            ".omp/agent/mcp.json",
            ".config/opencode/opencode.json",
        ] {
            sandbox.write(file, before);
        }
        assert_leaves_no_trace(&sandbox);
    }
}

#[test]
fn removal_keeps_what_the_user_has_added_since_and_a_rule_that_was_already_theirs() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "claude"]);
    let mut settings: Value = sandbox.read(SETTINGS).parse().unwrap();
    settings["model"] = json!("opus");
    sandbox.write(SETTINGS, settings.to_string());
    sandbox.write(".claude/skills/mine/SKILL.md", "mine");
    sandbox.ok(["setup", "--remove"]);
    assert_eq!(sandbox.read(SETTINGS), r#"{"model":"opus"}"#);
    assert_eq!(sandbox.read(".claude/skills/mine/SKILL.md"), "mine");

    let allow = ["Bash(agentctl await --children --output brief)"];
    sandbox.write(SETTINGS, json!({"permissions": {"allow": allow}}).to_string());
    assert_leaves_no_trace(&sandbox);
}

#[test]
fn removal_without_a_receipt_still_takes_out_the_hooks_and_the_skill() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "gemini"]);
    fs::remove_file(sandbox.path(".gemini/.agentctl-setup-gemini.json")).unwrap();
    sandbox.ok(["setup", "--remove"]);
    assert_eq!(sandbox.read(".gemini/settings.json"), "{}\n");
    assert!(!sandbox.path(".gemini/skills/agentctl").exists());
}

/// Codex would ask for trust again if the text of a hook changed.
#[test]
fn a_comment_at_the_end_of_an_installed_command_stays_until_removal() {
    let sandbox = Sandbox::new();
    let program = sandbox.path("bin/agentctl");
    let command = format!("{} hook stop --provider codex # keep this list", program.display());
    let group = json!({"hooks": [{"type": "command", "command": command}]});
    sandbox.write(".codex/hooks.json", json!({"hooks": {"Stop": [group]}}).to_string());
    sandbox.ok(["setup", "codex", "--no-wake"]);
    let hooks: Value = sandbox.read(".codex/hooks.json").parse().unwrap();
    assert_eq!(hooks["hooks"]["Stop"], json!([group]));
    sandbox.ok(["setup", "--remove"]);
    assert!(!sandbox.read(".codex/hooks.json").contains("agentctl"));
}
