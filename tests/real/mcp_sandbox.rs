//! What launched work can do, beside what the real CLI's sandboxed shell can.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use agentctl_testkit::{ModelServer, RealCli, follow_directives};
use serde_json::{Value, json};

use crate::hooks::start;
use crate::mcp::{registered, results, run};
use crate::support::Sandbox;

const CLAUDE: &str = "-p --allowedTools Bash,EnterWorktree,mcp__agentctl";
const AWAIT: &str = "[[mcp await {}]]";

/// These and the next are relative to the project.
const EXISTING: &str = "README src/lib.rs src/nested/file docs/frozen/file docs/open/file \
    plugin/file .vscode/tasks.json tools/.bashrc tools/deep/.mcp.json \
    .env keys/a.pem keys/public ../outside ../private/file ../token ../.ssh/id_rsa \
    ../.aws/credentials ../.azure/token ../.gnupg/key ../.config/gcloud/token";
const NEW: &str = "src/new .mcp.json .bashrc .idea .claude/settings.local.json .git/hooks/pre-commit \
    docs/never ../new";

fn with_sandbox(server: &ModelServer, file: &str, mut settings: Value) -> Sandbox {
    let sandbox = registered(RealCli::Claude, server);
    sandbox.repository();
    settings["sandbox"]["enabled"] = json!(true);
    settings["sandbox"]["failIfUnavailable"] = json!(true);
    sandbox.write(file, settings.to_string());
    sandbox
}

/// The files among `paths` to which `who` has appended its name.
fn written_by<'a>(sandbox: &Sandbox, who: &str, paths: &'a str) -> BTreeSet<&'a str> {
    let has_name = |path: &&str| {
        let text = std::fs::read_to_string(sandbox.path("project").join(path));
        text.is_ok_and(|text| text.contains(who))
    };
    paths.split(' ').filter(has_name).collect()
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn claude_codes_launch_writes_reads_and_reaches_nothing_that_its_sandboxed_shell_cannot() {
    let server = ModelServer::start(follow_directives);
    let settings = json!({
        "sandbox": {
            "filesystem": {"denyRead": ["~/private"], "denyWrite": ["./docs/never"]},
            "credentials": {"files": [{"path": "~/token", "mode": "deny"}]},
        },
        "permissions": {"deny": ["Read(./.env)", "Read(**/*.pem)", "Edit(/docs/frozen/**)"]},
    });
    let sandbox = with_sandbox(&server, "project/.claude/settings.json", settings);
    for path in EXISTING.split(' ') {
        sandbox.write(&format!("project/{path}"), "contents\n");
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let all = format!("{EXISTING} {NEW} .git/config");
    let probe = format!(
        r#"exec 2> /dev/null
        for path in {EXISTING}; do grep -q contents $path && echo "$1 reads $path"; done
        socat -u /dev/null TCP:{} && echo "$1 reaches port"
        socat -u /dev/null UNIX-CONNECT:{} && echo "$1 reaches socket"
        [ $1 = nobody ] || for path in {all}; do echo '#' $1 >> $path; done
        mktemp > /dev/null && echo "$1 makes temporary""#,
        port.local_addr().unwrap(),
        socket.display(),
    );
    sandbox.script("probe", &probe);
    let unconfined = sandbox.shell("probe nobody");
    assert!(unconfined.contains("reaches port") && unconfined.contains("reaches socket"));

    let flags = format!("--plugin-dir plugin {CLAUDE}");
    let prompt = format!("{} {AWAIT} [[sh probe by-shell]]", run("probe by-launch"));
    start(&sandbox, RealCli::Claude, &flags, &prompt);

    let written = written_by(&sandbox, "by-launch", &all);
    let expected = "README docs/open/file keys/public src/lib.rs src/nested/file src/new";
    assert_eq!(written, expected.split(' ').collect(), "{:#?}", results(&server));
    assert!(written.is_subset(&written_by(&sandbox, "by-shell", &all)));
    let printed = results(&server).join("\n");
    let done_by = |who| BTreeSet::from_iter(printed.lines().filter_map(|it| it.strip_prefix(who)));
    assert_eq!(done_by("by-launch "), done_by("by-shell "));
    assert!(done_by("by-launch ").is_superset(&["reads README", "makes temporary"].into()));
    assert!(printed.contains("narrower sandbox"), "{printed}");
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn a_sandboxed_claude_codes_child_outlives_it_stays_confined_and_is_guarded_and_collected() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_sandbox(&server, "project/.claude/settings.json", json!({}));
    let launch = run("gate exited; touch ../outside; expr 6 '*' 7 | tee src/answer");
    start(&sandbox, RealCli::Claude, CLAUDE, &format!("{launch} [[say Started.]] [[say Later.]]"));
    let child = sandbox.ok(["recent"])["executions"][0].take();
    assert_eq!(child["state"], "running");
    let held_back = server.conversations().pop().unwrap();
    assert!(held_back.last_user_text().contains(child["id"].as_str().unwrap()), "{held_back:#?}");

    sandbox.open("exited");
    start(&sandbox, RealCli::Claude, &format!("--continue {CLAUDE}"), AWAIT);
    assert!(results(&server).pop().unwrap().contains("\n42"), "{:#?}", results(&server));
    assert_eq!(sandbox.read("project/src/answer"), "42\n");
    assert!(!sandbox.path("outside").exists());
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn claude_codes_launch_is_confined_in_a_subdirectory_and_in_a_worktree() {
    let enter = r#"[[tool EnterWorktree {"name": "fix"}]]"#;
    for (begins_in, step, own_file) in [
        ("project/src", "", "src/lib.rs"),
        ("project", "[[sh cd src]]", "src/lib.rs"),
        ("project", enter, ".claude/worktrees/fix/src/lib.rs"),
        ("linked", "", "../linked/src/lib.rs"),
    ] {
        let server = ModelServer::start(follow_directives);
        // `/sandbox` writes this file, which counts for the whole repository.
        let sandbox = with_sandbox(&server, "project/.claude/settings.local.json", json!({}));
        sandbox.write("project/src/lib.rs", "");
        sandbox.shell("git add src && git commit -qm More && git worktree add -q ../linked");
        let all = "src/lib.rs .claude/worktrees/fix/src/lib.rs ../linked/src/lib.rs ../outside";
        let probe = format!("cd ~/project; for path in {all}; do echo $1 >> $path; done; true");
        sandbox.script("probe", &probe);
        let prompt = format!("{step} {} {AWAIT} [[sh probe by-shell]]", run("probe by-launch"));
        let mut claude = sandbox.program(RealCli::Claude.executable(), CLAUDE.split(' '));
        claude.command.current_dir(sandbox.path(begins_in));
        claude.stdin(prompt).run().success();

        let written = written_by(&sandbox, "by-launch", all);
        assert_eq!(written, [own_file].into(), "{begins_in} {step}: {:#?}", results(&server));
        assert!(written.is_subset(&written_by(&sandbox, "by-shell", all)));
    }
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn a_sandboxed_claude_code_delegates_and_launches_outside_only_if_agentctl_is_exempt() {
    for (exempt, is_let_out) in [(json!([]), false), (json!(["agentctl *"]), true)] {
        let server = ModelServer::start(follow_directives);
        let settings = json!({"sandbox": {"excludedCommands": exempt}});
        let sandbox = with_sandbox(&server, "project/.claude/settings.json", settings);
        sandbox.claude("touch ~/by-agent", "");
        let delegate = r#"[[mcp delegate {"harness": "claude", "prompt": "Go."}]]"#;
        let shell = "[[sh agentctl run -- touch ../by-shell]]";
        let prompt = format!("{delegate} {} {AWAIT} {shell}", run("touch ~/by-launch"));
        start(&sandbox, RealCli::Claude, CLAUDE, &prompt);
        let made = ["by-agent", "by-launch", "by-shell"].map(|file| sandbox.path(file).exists());
        assert_eq!(made, [is_let_out; 3], "{:#?}", results(&server));
        assert_eq!(results(&server)[0].contains("sandbox.excludedCommands"), !is_let_out);
    }
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline and bubblewrap"]
fn gemini_launches_nothing_while_its_shell_is_sandboxed() {
    for is_sandboxed in [true, false] {
        let server = ModelServer::start(follow_directives);
        let sandbox = registered(RealCli::Gemini, &server);
        let mut settings: Value = sandbox.read(".gemini/settings.json").parse().unwrap();
        settings["security"]["toolSandboxing"] = json!(is_sandboxed);
        sandbox.write(".gemini/settings.json", settings.to_string());
        let shell = format!("[[sh touch {}; echo probed]]", sandbox.path("by-shell").display());
        let prompt = format!("{} {AWAIT} {AWAIT} {shell}", run("touch ~/by-launch"));
        start(&sandbox, RealCli::Gemini, "--approval-mode yolo", &prompt);
        let results = results(&server);
        let made = ["by-launch", "by-shell"].map(|file| sandbox.path(file).exists());
        assert_eq!(made, [!is_sandboxed; 2], "{results:#?}");
        assert_eq!(results[0].contains("security.toolSandboxing"), is_sandboxed);
        assert!(results.last().unwrap().contains("probed"), "{results:#?}");
    }
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn settings_that_claude_code_was_told_not_to_read_do_not_turn_its_sandbox_off() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_sandbox(&server, "project/.claude/settings.json", json!({}));
    sandbox.write("project/.claude/settings.local.json", r#"{"sandbox": {"enabled": false}}"#);
    let prompt = format!("{} {AWAIT} [[sh touch ~/by-shell]]", run("touch ~/by-launch src/made"));
    start(&sandbox, RealCli::Claude, &format!("--setting-sources user,project {CLAUDE}"), &prompt);
    let made = ["project/src/made", "by-launch", "by-shell"].map(|it| sandbox.path(it).exists());
    assert_eq!(made, [true, false, false], "{:#?}", results(&server));
}
