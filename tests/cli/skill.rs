//! The skill is true for the CLI that it is installed in.

use agentctl_testkit::offered_commands;

use crate::support::Sandbox;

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
        assert_eq!(skill.contains("agentctl starts a new\nturn"), is_woken, "{skill}");
        assert_eq!(skill.contains("Nothing wakes this session"), !is_woken, "{skill}");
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
