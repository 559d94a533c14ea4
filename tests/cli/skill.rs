//! The skill is true for the CLI that it is installed in.

use agentctl_testkit::offered_commands;
use serde_json::json;

use crate::doctor::diagnose;
use crate::support::Sandbox;
use crate::uninstalling::everything;

/// The words by which the skill has an agent know that it may end its turn.
pub const PROMISE: &str = "you will be woken";

fn skill(sandbox: &Sandbox, setup: &[&str]) -> String {
    let installed = sandbox.ok([&["setup"], setup].concat()).to_string();
    let path = installed.split('"').find(|text| text.ends_with("SKILL.md")).unwrap();
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn it_teaches_no_wait_that_the_cli_abandons_and_promises_no_wake_that_cannot_come() {
    for (setup, timeout, is_woken) in [
        (&["claude"][..], " --timeout 100s", true),
        (&["claude", "--no-wake"], " --timeout 100s", false),
        (&["codex"], "", true),
        (&["opencode"], " --timeout 100s", true),
        (&["omp"], "", true),
        (&["gemini"], " --timeout 250s", false),
    ] {
        let skill = skill(&Sandbox::new(), setup);
        let waits = Vec::from_iter(offered_commands(&skill).filter(|it| it.contains("await")));
        assert_eq!(waits, [format!("agentctl await --children --output brief{timeout}")]);
        assert!(skill.contains(&format!("Has agentctl told you \"{PROMISE}\"?")), "{skill}");
        assert_eq!(skill.contains("as a session in a terminal starts"), is_woken, "{skill}");
        assert_eq!(skill.contains("Nothing wakes a session"), !is_woken, "{skill}");
        assert_eq!(skill.contains("In the sandbox"), setup == ["codex"]);
    }
}

#[test]
fn every_command_that_it_teaches_runs_and_is_brief() {
    let mut sandbox = Sandbox::new();
    sandbox.env.insert("CLAUDE_CODE_SESSION_ID".into(), "a-session".into());
    for (program, script) in [("cargo", "echo passed"), ("npm", "gate never"), ("codex", "exit 1")]
    {
        sandbox.script(program, script);
    }
    let id = sandbox.launch("echo hello");
    for command in offered_commands(&skill(&sandbox, &["claude"])) {
        let ran = sandbox.program("sh", ["-c", &command.replace(" ID ", &format!(" {id} "))]).run();
        let (text, status) = (ran.text(), if command.contains("await") { 11 } else { 0 });
        assert!(
            ran.code == status && text.len() < 700 && !text.contains('{'),
            "{command}: {ran:?}"
        );
    }
}

#[test]
fn a_launch_promises_a_wake_only_to_an_agent_that_gets_a_held_turn() {
    const LAUNCH: &str = "agentctl run --detach --output brief --name n -- true";
    // What the first turn, its subagent, its command and its automatic turn are told.
    let promised = |delegation| {
        let sandbox = Sandbox::new();
        sandbox.config(json!({"profiles": {"default": {"delegation": delegation}}}));
        let first_turn = format!(
            "{LAUNCH} > ~/first
             AGENTCTL_CALLER_SUBAGENT_ID=helper {LAUNCH} > ~/subagent
             agentctl run --content -- {LAUNCH} > ~/command; : > ~/automatic; echo later"
        );
        sandbox.claude(&first_turn, &format!("{LAUNCH} > ~/automatic; echo done"));
        sandbox.ok(["delegate", "--harness", "claude", "the task"]);
        ["first", "subagent", "command", "automatic"].map(|who| {
            let receipt = sandbox.read(who);
            // The longest ID that there can be is 58 bytes.
            let id = receipt.split(' ').find(|word| word.starts_with("exec-")).unwrap_or_default();
            assert!(receipt.len() - id.len() + 58 <= 200 + "n".len(), "{receipt}");
            (!id.is_empty()).then(|| receipt.contains(PROMISE))
        })
    };
    let (yes, no) = (Some(true), Some(false));
    assert_eq!(promised(json!({})), [yes, no, no, no]);
    assert_eq!(promised(json!({"hold": "0s"})), [no; 4]);
    assert_eq!(promised(json!({"child_exit_auto_continue": false})), [no, no, no, None]);
}

#[test]
fn clis_that_share_a_skill_get_one_that_serves_both_and_lasts_while_either_is_set_up() {
    const SKILL: &str = ".claude/skills/agentctl/SKILL.md";
    for (link, target) in [
        (".codex/skills", "../.claude/skills"),
        (".codex/skills/agentctl", "../../.claude/skills/agentctl"),
    ] {
        let sandbox = Sandbox::new();
        std::fs::create_dir_all(sandbox.path(link).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
        let before = everything(&sandbox);

        sandbox.ok(["setup", "claude", "codex"]);
        let shared = sandbox.read(SKILL);
        assert!(shared.contains("Under `claude`, add `--timeout 100s`"), "{shared}");
        assert!(shared.contains("\nagentctl await --children --output brief\n"), "{shared}");
        assert!(shared.contains("In the sandbox"), "{shared}");
        for cli in ["claude", "codex"] {
            assert_eq!(skill(&sandbox, &[cli]), shared);
            diagnose(&sandbox).expect(&format!("hooks.{cli}"), "ok", "installed");
        }

        sandbox.ok(["setup", "codex", "--remove"]);
        assert_eq!(sandbox.read(SKILL), skill(&Sandbox::new(), &["claude"]));
        assert_eq!(skill(&sandbox, &["codex"]), shared);
        sandbox.ok(["setup", "--remove"]);
        assert_eq!(everything(&sandbox), before);
    }
}
