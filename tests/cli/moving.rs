//! What moves between two turns: the agent's program, the place of its sessions, and agentctl.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{AGENTCTL, Sandbox, column, wait_until};

const DELEGATE: [&str; 4] = ["delegate", "--harness", "claude", "the task"];
const FORGET: &str =
    "agentctl run --detach -- echo forgotten > /dev/null; touch ~/began; gate turn; echo later";

impl Sandbox {
    /// Moves a program from `bin` to `later`, which is further down `PATH`.
    pub fn move_program(&self, name: &str) {
        fs::create_dir_all(self.path("later")).unwrap();
        fs::rename(self.path("bin").join(name), self.path("later").join(name)).unwrap();
    }

    /// Runs a script in the home, where `$0` is agentctl. Programs are copied by a child process,
    /// for the reason given at [`Self::script`].
    fn arrange(&self, script: &str) {
        self.program("sh", ["-ec", &format!("cd; {script}"), AGENTCTL]).run().success();
    }
}

fn agent() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.claude("echo first", "echo resumed");
    sandbox
}

#[test]
fn a_program_that_has_moved_is_looked_up_again() {
    let sandbox = agent();
    let keyed = [&DELEGATE[..], &["--request-key", "k"]].concat();
    let first = sandbox.run(&keyed).id();
    sandbox.move_program("claude");
    let moved = sandbox.path("later/claude");

    assert_eq!(sandbox.run(&keyed).id(), first, "an upgrade is no change of input");
    assert_eq!(sandbox.ok(["continue", &first, "--plan", "more"])["executable"], json!(moved));
    let second = sandbox.run(["continue", &first, "more"]).id();
    assert!(sandbox.turns()[1].args.contains(&"scripted-session-1".into()));

    fs::rename(moved, sandbox.path("renamed")).unwrap();
    let error = sandbox.run(["continue", &second, "more"]).error(6, "program_not_found");
    assert!(error["message"].as_str().unwrap().contains("adapters.claude.executable"), "{error}");
    let adapters = json!({"claude": {"executable": "~/renamed"}});
    sandbox.config(json!({"profiles": {"default": {"adapters": adapters}}}));
    sandbox.ok(["continue", &second, "more"]);
}

#[test]
fn a_program_on_path_replaces_neither_one_that_is_still_there_nor_a_configured_one() {
    let sandbox = agent();
    sandbox.move_program("claude");
    let first = sandbox.run(DELEGATE).id();
    sandbox.script("claude", "exit 1");
    let second = sandbox.run(["continue", &first, "more"]).id();

    let adapters = json!({"claude": {"executable": "~/later/claude"}});
    sandbox.config(json!({"profiles": {"default": {"adapters": adapters}}}));
    fs::remove_file(sandbox.path("later/claude")).unwrap();
    sandbox.run(["continue", &second, "more"]).error(6, "program_not_found");
}

#[test]
fn an_automatic_turn_finds_a_program_that_moved_during_the_turn_before() {
    let sandbox = Sandbox::new();
    sandbox.claude(FORGET, Sandbox::OBEY_THE_REMINDER);
    let parent = sandbox.run([&DELEGATE[..], &["--detach"]].concat()).id();
    wait_until("the turn begins", || sandbox.path("began").exists());
    sandbox.move_program("claude");
    sandbox.open("turn");
    assert_eq!(
        sandbox.ok(["await", &parent, "--follow"])["outcome"]["content"]["text"],
        "forgotten"
    );
}

/// The running Codex is a copy of `bash`, so its `queue` command is the script of that name on `PATH`.
#[test]
#[cfg(target_os = "linux")]
fn a_wake_is_queued_by_a_codex_that_was_upgraded_during_the_wait() {
    let sandbox = Sandbox::new();
    sandbox.arrange("mkdir old; cp /bin/bash old/codex");
    sandbox.script("queue", "echo --thread; touch ~/asked");
    sandbox.script("codex", r#"echo "$@" > ~/queued; echo Queued"#);
    let session = r#"export CODEX_THREAD_ID=s; agentctl run --detach --name s3cret -- gate end > /dev/null
        echo '{"session_id":"s"}' | agentctl hook wake --provider codex; true"#;
    let terminal = sandbox.in_terminal("../old/codex", 80, 24, &["-c", session]);
    wait_until("the waiter has found the old Codex", || sandbox.path("asked").exists());

    sandbox.arrange("rm -r old");
    sandbox.open("end");
    terminal.sees("[exit 0]");
    assert!(sandbox.read("queued").contains("ready to collect"), "{}", terminal.text());
    // Every user of the machine can read a process's arguments.
    assert!(!sandbox.read("queued").contains("s3cret"));
}

#[test]
fn every_turn_gets_the_first_ones_place_for_sessions_and_nothing_else_is_stored() {
    let sandbox = Sandbox::new();
    let show = r#"echo "${CLAUDE_CONFIG_DIR-unset} ${ANTHROPIC_API_KEY-unset}" >> ~/seen"#;
    let forget = r#"grep -qx forget "$TURN/prompt" && agentctl run --detach -- true; echo done"#;
    sandbox.claude(&format!("{show}; echo done"), &format!("{show}; {forget}"));
    let keyed = [&DELEGATE[..], &["--request-key", "k"]].concat();
    let launch = sandbox.agentctl(&keyed).env("CLAUDE_CONFIG_DIR", "/work account");
    let first = launch.env("ANTHROPIC_API_KEY", "a-s3cret").run().id();
    assert_eq!(sandbox.run(&keyed).id(), first, "a launch can be repeated from anywhere");
    let second = sandbox.run(["continue", &first, "--detach", "forget"]).id();
    sandbox.ok(["await", &second, "--follow"]);

    let plain = sandbox.run(DELEGATE).id();
    sandbox.agentctl(["continue", &plain, "more"]).env("CLAUDE_CONFIG_DIR", "/other").run().id();

    let (later, unset) = ("/work account unset", "unset unset");
    let seen = sandbox.read("seen");
    assert_eq!(
        Vec::from_iter(seen.lines()),
        ["/work account a-s3cret", later, later, unset, unset]
    );
    assert!(!sandbox.run(["data", "export"]).success().text().contains("a-s3cret"));
}

const INSTALL: &str = r#"mkdir v1; cp "$0" v1"#;
const UPGRADE: &str = r#"mkdir v2; cp "$0" v2; ln -sf ~/v2/agentctl links/agentctl"#;

/// agentctl is `links/agentctl`, which leads into `v1`, as a package manager would have it.
fn installed(on_path: bool) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.arrange(&format!("{INSTALL}; rm bin/agentctl; mkdir links"));
    symlink(sandbox.path("v1/agentctl"), sandbox.path("links/agentctl")).unwrap();
    if on_path {
        symlink("links", sandbox.path("later")).unwrap();
    }
    sandbox
}

#[test]
fn a_reminder_and_a_notifier_work_after_an_upgrade_during_the_turn() {
    // The old version may go before the reminder is written, or only when it is about to be obeyed.
    for (on_path, removed_early) in [(true, true), (true, false), (false, true), (false, false)] {
        let sandbox = installed(on_path);
        let asks = r#"gate ask; echo '{"type":"attention","message":"?"}'; gate never"#;
        let run = |args: &[&str]| sandbox.program(sandbox.path("links/agentctl"), args).run();
        sandbox.claude(FORGET, &format!("rm -rf ~/v1; {}", Sandbox::OBEY_THE_REMINDER));
        let parent = run(&[&DELEGATE[..], &["--detach"]].concat()).id();
        let asking =
            run(&["run", "--detach", "--adapter", "generic-process", "--", "sh", "-c", asks]).id();
        let to_file = ["--destination", "file", "--target", "told"];
        sandbox.ok([&["subscribe", "create", "--execution", &asking], &to_file[..]].concat());
        wait_until("the turn begins", || sandbox.path("began").exists());

        sandbox.arrange(UPGRADE);
        if removed_early {
            sandbox.arrange("rm -r v1");
        }
        sandbox.open("turn");
        let last = sandbox.ok(["await", &parent, "--follow", "--require-collected"]);
        assert_eq!(last["outcome"]["content"]["text"], "forgotten");
        sandbox.open("ask");
        wait_until("the owner starts a notifier", || {
            sandbox.read("project/told").contains(&asking)
        });
    }
}

#[test]
fn a_reminder_finds_agentctl_on_path_when_its_own_directory_has_gone() {
    let sandbox = Sandbox::new();
    sandbox.arrange(INSTALL);
    sandbox.claude(FORGET, Sandbox::OBEY_THE_REMINDER);
    let launch = [&DELEGATE[..], &["--detach"]].concat();
    let parent = sandbox.program(sandbox.path("v1/agentctl"), launch).run().id();
    wait_until("the turn begins", || sandbox.path("began").exists());
    sandbox.arrange("rm -r v1");
    sandbox.open("turn");
    assert_eq!(
        sandbox.ok(["await", &parent, "--follow"])["outcome"]["content"]["text"],
        "forgotten"
    );
}

#[test]
fn hooks_and_suggestions_from_before_an_upgrade_run_after_it() {
    let sandbox = installed(false);
    let run = |args: &[&str]| {
        let call = sandbox.program(sandbox.path("links/agentctl"), args);
        call.env("CLAUDE_CODE_SESSION_ID", "s").run()
    };
    run(&["setup", "claude"]).success();
    let launched = run(&["run", "--detach", "--", "true"]);

    sandbox.arrange(&format!("{UPGRADE}; rm -r v1"));

    let settings: serde_json::Value =
        serde_json::from_str(&sandbox.read(".claude/settings.json")).unwrap();
    let stop = &column(&settings["hooks"]["Stop"][0]["hooks"], "command")[0];
    let blocked = sandbox.program("sh", ["-c", stop]).stdin(r#"{"session_id":"s"}"#).run();
    assert!(blocked.success().text().contains(&launched.id()), "{blocked:?}");
    sandbox.run_argv(&launched.json["next_actions"][0]["argv"]).success();
}

#[test]
fn what_setup_installs_through_a_version_managers_shim_runs_after_an_upgrade() {
    // Some managers also put the version's own directory first on `PATH`.
    for preparation in ["", "PATH=~/$version:$PATH"] {
        let sandbox = Sandbox::new();
        sandbox.arrange(&format!("{INSTALL}; rm bin/agentctl; echo v1 > current"));
        let shim =
            format!("read version < ~/current; {preparation}\nexec ~/$version/agentctl \"$@\"");
        let shim = sandbox.script("agentctl", &shim);
        let run = |args: &[&str]| sandbox.program(&shim, args).env("CLAUDE_CODE_SESSION_ID", "s");
        assert_eq!(run(&["setup", "claude", "omp", "--mcp"]).run().success().warnings(), [""; 0]);
        let child = run(&["run", "--detach", "--", "true"]).run().id();
        sandbox.wait_for_end(&child);

        sandbox.arrange("mv v1 v2; echo v2 > current");

        let settings: serde_json::Value = sandbox.read(".claude/settings.json").parse().unwrap();
        let stop = &column(&settings["hooks"]["Stop"][0]["hooks"], "command")[0];
        let hook = sandbox.program("sh", ["-c", stop]).env("CLAUDE_CODE_SESSION_ID", "s");
        let blocked = hook.stdin(r#"{"session_id":"s"}"#).run();
        let answer: serde_json::Value = blocked.success().text().parse().unwrap();
        let reason = answer["reason"].as_str().unwrap();
        assert!(reason.contains(&child), "{reason}");
        let offer = reason.lines().find(|line| line.contains("--children")).unwrap().trim();
        let allowed = settings["permissions"]["allow"].as_array().unwrap();
        assert!(allowed.contains(&json!(format!("Bash({offer})"))), "{offer}: {allowed:?}");

        let doctor = run(&["doctor"]).env("PATH", sandbox.path("bin")).run().result();
        for name in ["path", "hooks.claude", "mcp.claude", "hooks.omp", "mcp.omp"] {
            let check = doctor["checks"].as_array().unwrap().iter().find(|it| it["name"] == name);
            assert_eq!(check.unwrap()["status"], "ok", "{check:?}");
        }
    }
}

#[test]
fn another_program_that_is_called_agentctl_is_not_taken_for_a_shim() {
    let sandbox = Sandbox::new();
    sandbox.arrange(&format!("{INSTALL}; rm bin/agentctl"));
    sandbox.script("agentctl", r#"exec ~/v1/agentctl "$@""#);
    assert_eq!(sandbox.run(["setup", "claude"]).success().warnings(), ["agentctl_not_on_path"]);
    assert!(sandbox.read(".claude/settings.json").contains(&format!("{AGENTCTL} hook stop")));
}
