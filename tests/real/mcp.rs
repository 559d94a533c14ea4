//! The real CLIs, and the protocol's own inspector, as clients of `agentctl mcp`.

use agentctl_testkit::{
    Conversation, ModelServer, RealCli, Reply, Terminal, Tui, follow_directives, inspector,
    long_text,
};
use serde_json::{Value, json};

use crate::hooks::{start, trust_hooks};
use crate::sandbox_with;
use crate::support::{PATIENCE, Sandbox, column, offered_call, wait_until};
use crate::terminal::open;

pub const CODEX: &str = "exec --skip-git-repo-check -s workspace-write";

pub fn registered(cli: RealCli, server: &ModelServer) -> Sandbox {
    let sandbox = sandbox_with(cli, server);
    if cli == RealCli::Codex {
        // The checkout, and so this home, may itself be in /tmp.
        let strict = "\n[sandbox_workspace_write]\nexclude_slash_tmp = true\n";
        sandbox.write(".codex/config.toml", sandbox.read(".codex/config.toml") + strict);
    }
    sandbox.ok(["setup", cli.harness(), "--mcp"]);
    sandbox
}

pub fn run(script: &str) -> String {
    format!("[[mcp run {}]]", json!({"argv": ["bash", "-c", script]}))
}

pub fn results(server: &ModelServer) -> Vec<String> {
    server.conversations().pop().unwrap().tool_results().map(String::from).collect()
}

fn latest(sandbox: &Sandbox) -> Value {
    sandbox.ok(["recent"])["executions"][0].take()
}

/// Says which of three things it could do.
fn probe(server: &ModelServer) -> String {
    let port = server.url().rsplit(':').next().unwrap().to_owned();
    format!(
        "try() {{ if (eval \"$2\") 2>/dev/null; then echo can $1; else echo cannot $1; fi; }}; \
         try inside 'echo > inside'; try outside 'echo > ../outside'; \
         try connect 'echo > /dev/tcp/127.0.0.1/{port}'"
    )
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_sandboxed_codexs_child_outlives_the_turn_stays_confined_and_is_guarded_and_collected() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Codex, &server);
    trust_hooks(&sandbox);
    assert!(!sandbox.path(".codex/rules").exists());
    let probe = probe(&server);
    let unconfined =
        sandbox.program("bash", ["-c", &format!("{probe}; rm inside ../outside")]).run().text();
    assert_eq!(unconfined, "can inside\ncan outside\ncan connect\n");

    let launch = run(&format!("gate exited; {probe}"));
    start(&sandbox, RealCli::Codex, CODEX, &format!("{launch} [[say Started.]] [[say Later.]]"));
    let (id, held_back) = (
        latest(&sandbox)["id"].as_str().unwrap().to_owned(),
        server.conversations().pop().unwrap(),
    );
    let reminder = held_back.last_user_text();
    assert!(
        reminder.contains(&id) && reminder.contains("MCP tool await with {}"),
        "{held_back:#?}"
    );
    assert_eq!(latest(&sandbox)["state"], "running");

    sandbox.open("exited");
    start(&sandbox, RealCli::Codex, &format!("{CODEX} resume --last"), "[[mcp await {}]]");
    let answer = results(&server).pop().unwrap();
    assert!(answer.ends_with("\ncan inside\ncannot outside\ncannot connect\n"), "{answer}");
    assert!(sandbox.path("project/inside").exists() && !sandbox.path("outside").exists());
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_read_only_codex_writes_nothing_cancels_its_child_and_cannot_delegate_unasked() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Codex, &server);
    let ticking = json!({"name": "ticks", "argv": ["sh", "-c", "echo started; gate never"]});
    let script = [
        format!("[[mcp run {ticking}]]"),
        run(&probe(&server)),
        "[[sh until agentctl logs name:ticks --content | grep started; do sleep 0.1; done]]".into(),
        r#"[[mcp cancel {"id": "name:ticks"}]] [[mcp await {}]]"#.into(),
        r#"[[mcp delegate {"harness": "codex", "prompt": "Go."}]]"#.into(),
    ];
    start(&sandbox, RealCli::Codex, "exec --skip-git-repo-check -s read-only", &script.concat());
    let [.., collected, delegated] = &results(&server)[..] else { panic!() };
    assert!(
        collected.contains("cancelled \"ticks\"") && collected.contains("\ncannot inside\n"),
        "{collected}"
    );
    assert!(delegated.contains("approval"), "{delegated}");
    assert_eq!(sandbox.ok(["recent"])["count"], 2);
    let is_gate = |process: &agentctl_testkit::Process| format!("{process:?}").contains("never");
    wait_until("the command is gone", || {
        !agentctl_testkit::processes_in(sandbox.home()).iter().any(is_gate)
    });
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_hears_the_last_frame_and_the_error_and_decides_on_no_changes_unasked() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Codex, &server);
    let id = sandbox.run(["run", "--", "true"]).id();
    let noisy = r"seq 9000; echo 'error: the cause'; seq 9000; seq 500 | tr '\n' '\r' >&2; exit 1";
    let ids = json!({"ids": [id]});
    let script =
        format!("{} [[mcp await {{}}]] [[mcp apply {ids}]] [[mcp discard {ids}]]", run(noisy));
    start(&sandbox, RealCli::Codex, "exec --skip-git-repo-check -s workspace-write", &script);
    let [.., collected, applied, discarded] = &results(&server)[..] else { panic!() };
    assert!(collected.contains("like errors:\nerror: the cause\n"), "{collected}");
    assert!(collected.contains("stderr:\n500\n"), "{collected}");
    assert!(applied.contains("approval"), "{applied}");
    assert!(discarded.contains("approval"), "{discarded}");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_delegated_codex_has_children_with_no_setup_and_its_follow_up_turn_names_the_tool() {
    let server = ModelServer::start(|conversation| match conversation.last_user_text() {
        reminder if !reminder.contains("MCP tool await with {}") => follow_directives(conversation),
        _ if conversation.steps_since_last_user() == 0 => Reply::mcp("await", json!({})),
        _ => Reply::say(conversation.tool_results().next_back().unwrap()),
    });
    let sandbox = sandbox_with(RealCli::Codex, &server);
    let prompt = format!("{} [[say Started.]]", run("expr 6 '*' 7"));
    let ran =
        sandbox.run(["delegate", "--strict", "--harness", "codex", "--access", "coding", &prompt]);
    let (last, text) = (ran.result(), |turn: &Value| {
        turn["outcome"]["content"]["text"].as_str().unwrap().to_owned()
    });
    assert!(text(&last).contains("\n42"), "{last:#}");
    assert_eq!((text(&last["followed"][0]), ran.warnings()), ("Started.".into(), vec![]));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

const LAST_LINE: &str = "The long answer ends here.";

/// Launches a child with a long answer, and then calls whatever tool each result offers.
fn follows_offers(conversation: &Conversation) -> Reply {
    let task = json!({"harness": "claude", "prompt": "Go."});
    let mut results = conversation.tool_results();
    match results.next_back().map(|last| (last, offered_call(last))) {
        // OMP and OpenCode 2 do not wait for their servers to start.
        None => Reply::shell("sleep 3"),
        Some((last, None)) if !last.contains("[agentctl]") && results.next().is_none() => {
            Reply::mcp("delegate", task)
        }
        Some((_, Some((tool, arguments)))) => Reply::mcp(&tool, arguments),
        Some(_) => Reply::say("Done."),
    }
}

fn launches_and_collects(cli: RealCli, flags: &str) {
    let server = ModelServer::start(follows_offers);
    let sandbox = registered(cli, &server);
    let answer = long_text(120_000, LAST_LINE);
    sandbox.write("answer", &answer);
    sandbox.claude("cat \"$HOME/answer\"", "");
    start(&sandbox, cli, flags, "Ask the other agent.");

    let received = results(&server).concat();
    let missing = answer.lines().find(|line| !received.contains(line));
    assert_eq!(missing, None, "{received:.3000}");
    wait_until("it is collected", || sandbox.ok(["inbox"])["total"] == 0);
    let child = sandbox.ok(["status", latest(&sandbox)["id"].as_str().unwrap()]);
    assert_eq!(child["caller_identity"]["provider"], cli.harness(), "{child:#}");
}

macro_rules! on_each_cli {
    ($($name:ident: $cli:ident $flags:literal,)*) => {
        mod a_long_answer_is_launched_and_collected_through_the_tools {
            $(#[test]
            #[ignore = "needs tests/install-clis and tests/offline"]
            fn $name() {
                super::launches_and_collects(super::RealCli::$cli, $flags);
            })*
        }
    };
}

on_each_cli! {
    claude: Claude "-p --allowedTools Bash,mcp__agentctl",
    gemini: Gemini "--approval-mode yolo",
    omp: Omp "-p",
    omp_new: OmpNew "-p",
    opencode_1: OpenCode1 "run --auto",
    opencode_2: OpenCode2 "run --auto --standalone",
}

/// A subagent launches and collects, while its main conversation has a child of its own.
fn subagents_take_only_their_own(cli: RealCli, flags: &str) {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(cli, &server);
    if cli == RealCli::Omp {
        // The script takes one step after another, so it must wait for the subagent.
        let config = sandbox.read(".omp/agent/config.yml").replacen(
            '{',
            r#"{"async":{"enabled":false},"#,
            1,
        );
        sandbox.write(".omp/agent/config.yml", config);
    }
    let subagent = format!("{} [[mcp await {{}}]] [[say Helped.]]", run("echo from-$((1+1))"));
    let prompt = format!(
        "[[sh sleep 3]] {} [[subagent {subagent}]] [[sh agentctl await --children --output brief]]",
        run("echo from-$((0+1))")
    );
    start(&sandbox, cli, flags, &prompt);
    let saw = |wanted: &str, unwanted: &str| {
        let conversations = server.conversations();
        let mut results = conversations.iter().flat_map(Conversation::tool_results);
        results.any(|result| result.contains(wanted) && !result.contains(unwanted))
    };
    assert!(saw("from-2", "from-1") && saw("from-1", "from-2"), "{:#?}", results(&server));
    let recent = sandbox.ok(["recent"]);
    let caller = |at: usize| {
        sandbox.ok(["status", recent["executions"][at]["id"].as_str().unwrap()])["caller_identity"]
            .take()
    };
    assert_eq!(caller(0), caller(1));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_codes_subagents_and_its_shell_agree_with_the_tools() {
    subagents_take_only_their_own(RealCli::Claude, "-p --allowedTools Bash,Agent,mcp__agentctl");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codexs_subagents_and_its_shell_agree_with_the_tools() {
    subagents_take_only_their_own(
        RealCli::Codex,
        "exec --skip-git-repo-check -s danger-full-access",
    );
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencodes_subagents_and_its_shell_agree_with_the_tools() {
    subagents_take_only_their_own(RealCli::OpenCode1, "run --auto");
    subagents_take_only_their_own(RealCli::OpenCode2, "run --auto --standalone");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omps_subagents_and_its_shell_agree_with_the_tools() {
    subagents_take_only_their_own(RealCli::Omp, "-p");
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn claude_codes_sandbox_refuses_a_detach_and_no_tool_escapes_it_unapproved() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Claude, &server);
    sandbox.ok(["run", "--", "true"]);
    let writable = json!({"allowWrite": [sandbox.path(".local/state/agentctl")]});
    let settings =
        json!({"sandbox": {"enabled": true, "failIfUnavailable": true, "filesystem": writable}});
    sandbox.write("project/.claude/settings.json", settings.to_string());
    let prompt =
        format!("[[sh agentctl run --detach --output brief -- true]] {}", run("echo > ../outside"));
    start(&sandbox, RealCli::Claude, "-p --permission-mode dontAsk --allowedTools Bash", &prompt);
    let [detached, called] = &results(&server)[..] else { panic!() };
    assert!(
        detached.contains("sandbox_kills_detached_work") && detached.contains("MCP tools"),
        "{detached}"
    );
    assert!(called.contains("denied"), "{called}");
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn the_inspector_lists_and_calls_the_tools() {
    let sandbox = Sandbox::new();
    let inspect = |words: &[&str]| {
        let (program, directory) = inspector();
        let path = std::env::join_paths([
            sandbox.path("bin"),
            directory,
            "/usr/bin".into(),
            "/bin".into(),
        ])
        .unwrap();
        let call =
            sandbox.program(program, [&["--cli", "agentctl", "mcp", "--method"], words].concat());
        call.env("PATH", path).run().success().text().parse::<Value>().unwrap()
    };
    let own_list = sandbox.mcp("any").request("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(column(&inspect(&["tools/list"])["tools"], "name"), column(&own_list, "name"));
    let call = |tool: &str, argument: String| {
        let result = inspect(&["tools/call", "--tool-name", tool, "--tool-arg", &argument]);
        result["content"][0]["text"].as_str().unwrap().to_owned()
    };
    let (tool, arguments) =
        offered_call(&call("run", r#"argv=["expr","6","*","7"]"#.into())).unwrap();
    assert!(call(&tool, format!("ids={}", arguments["ids"])).ends_with("\n42\n"));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_codes_server_follows_the_session_after_clear() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Claude, &server);
    let terminal = Terminal::start(
        Tui::Claude,
        &sandbox.env,
        &sandbox.path("project"),
        &["--allowedTools", "mcp__agentctl"],
    );
    terminal.submit(&format!("{} [[mcp await {{}}]] [[say First.]]", run("true")));
    server.wait_for(PATIENCE, |it| it.contains("[agentctl] completed"));
    wait_until("it is collected", || sandbox.ok(["inbox"])["total"] == 0);
    terminal.sees_turn_end("First.");
    let before = sandbox.ok(["status", latest(&sandbox)["id"].as_str().unwrap()]);
    terminal.submit("/clear");
    terminal.wait_until("the session is replaced", || !terminal.screen().contains("First."));

    terminal.submit(&format!(
        "{} [[sh agentctl await --children --output brief]]",
        run("echo product=$((6 * 7))")
    ));
    server.wait_for(PATIENCE, |it| it.last_shell_output().contains("product=42"));
    let after = sandbox.ok(["status", latest(&sandbox)["id"].as_str().unwrap()]);
    assert_ne!(after["caller_identity"], before["caller_identity"]);
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_in_a_terminal_is_woken_and_told_to_collect_with_the_tool() {
    let server = ModelServer::start(|conversation| match conversation.last_user_text() {
        wake if !wake.contains("MCP tool await with {}") => follow_directives(conversation),
        _ if conversation.steps_since_last_user() == 0 => Reply::mcp("await", json!({})),
        _ => Reply::say("Collected."),
    });
    let sandbox = registered(RealCli::Codex, &server);
    let terminal = open(&sandbox, Tui::CodexDaemon);
    terminal.submit(&format!("{} [[say Later.]]", run("gate end; echo product=$((6 * 7))")));
    server.wait_for(PATIENCE, |it| it.contains("[agentctl] started"));
    terminal.sees_turn_end("Later.");
    sandbox.open("end");
    let woken = server.wait_for(PATIENCE, |it| it.contains("product=42"));
    assert!(
        woken.last_user_text().starts_with("[agentctl] Work that you started"),
        "{:#?}",
        woken.entries
    );
    wait_until("it is collected", || sandbox.ok(["inbox"])["total"] == 0);
}
