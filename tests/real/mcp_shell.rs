//! A launch through the MCP server, beside the same command in the real CLI's own shell.

use std::io::Write;
use std::net::TcpListener;

use agentctl_testkit::{ModelServer, RealCli, Terminal, Tui, follow_directives};
use serde_json::{Value, json};

use crate::hooks::start;
use crate::mcp::{CODEX, registered, results, run};
use crate::support::{PATIENCE, Sandbox};

const SECRET: &str = "value-of-a-secret";
/// Prints its directory and the names that are set, but no value.
const REPORT: &str = r#"printf 'report: %s' "$(basename "$(pwd)")"
for name in DATABASE_URL SERVICE_TOKEN WITHHELD ADDED FROM_FILE; do
    if printenv $name > /dev/null; then printf ' %s' $name; fi
done
echo ' ends'"#;

/// Runs `report` through the server, and then in the shell. The launch comes first, so that it
/// cannot depend on an earlier command.
fn both_ways() -> String {
    format!("{} [[mcp await {{}}]] [[sh report]] [[say Reported.]]", run("report"))
}

fn with_variables(cli: RealCli, server: &ModelServer) -> Sandbox {
    let mut sandbox = registered(cli, server);
    sandbox.script("report", REPORT);
    for name in ["DATABASE_URL", "SERVICE_TOKEN"] {
        sandbox.env.insert(name.into(), SECRET.into());
    }
    sandbox
}

fn append(sandbox: &Sandbox, file: &str, text: &str) {
    sandbox.write(file, sandbox.read(file) + "\n" + text);
}

fn edit_settings(sandbox: &Sandbox, file: &str, edit: impl FnOnce(&mut Value)) {
    let mut settings = sandbox.read(file).parse().unwrap();
    edit(&mut settings);
    sandbox.write(file, settings.to_string());
}

#[track_caller]
fn assert_both_report(sandbox: &Sandbox, server: &ModelServer, expected: &str) {
    let results = results(server);
    let reports = results.iter().filter_map(|it| it.split_once("report: ")?.1.split_once(" ends"));
    let reports: Vec<_> = reports.map(|(report, _)| report).collect();
    assert_eq!(reports, [expected, expected], "the launch, then the shell: {results:#?}");

    assert!(!format!("{:?}", server.conversations()).contains(SECRET));
    // Codex itself keeps its shell's variables in that directory.
    let search = ["-rlF", "--exclude-dir=shell_snapshots", "-D", "skip", SECRET, ".."];
    assert_eq!(sandbox.program("grep", search).run().text(), "");
}

const CLAUDE: &str = "-p --allowedTools Bash,EnterWorktree,mcp__agentctl";

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn claude_code_launches_where_its_shell_has_gone() {
    for (step, directory) in
        [("[[sh cd src]]", "src"), (r#"[[tool EnterWorktree {"name": "fix"}]]"#, "fix")]
    {
        let server = ModelServer::start(follow_directives);
        let sandbox = with_variables(RealCli::Claude, &server);
        sandbox.repository();
        sandbox.claude("true", "");
        let delegate = r#"[[mcp delegate {"harness": "claude", "prompt": "Go."}]]"#;
        start(&sandbox, RealCli::Claude, CLAUDE, &format!("{step} {delegate} {}", both_ways()));
        assert_both_report(&sandbox, &server, &format!("{directory} DATABASE_URL SERVICE_TOKEN"));
        let cwd = &sandbox.turns()[0].cwd;
        assert!(cwd.trim_end().ends_with(&format!("/{directory}")), "{cwd}");
    }
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn claude_code_launches_with_what_its_hooks_export_and_without_what_its_sandbox_withholds() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_variables(RealCli::Claude, &server);
    let hook =
        json!({"type": "command", "command": r#"echo export ADDED=1 >> "$CLAUDE_ENV_FILE""#});
    let credentials = json!({"envVars": [{"name": "SERVICE_TOKEN", "mode": "deny"}]});
    let settings = json!({
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
        "sandbox": {"enabled": true, "failIfUnavailable": true, "credentials": credentials},
    });
    sandbox.write("project/.claude/settings.json", settings.to_string());
    start(&sandbox, RealCli::Claude, CLAUDE, &both_ways());
    assert_both_report(&sandbox, &server, "project DATABASE_URL ADDED");
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn claude_code_launches_without_what_the_settings_on_its_command_line_withhold() {
    let credentials = json!({"envVars": [{"name": "SERVICE_TOKEN", "mode": "deny"}]});
    let settings = json!({"sandbox": {"enabled": true, "credentials": credentials}}).to_string();
    for flag in [format!("--settings {settings}"), "--settings=../extra.json".into()] {
        let server = ModelServer::start(follow_directives);
        let sandbox = with_variables(RealCli::Claude, &server);
        sandbox.write("extra.json", &settings);
        start(&sandbox, RealCli::Claude, &format!("{flag} {CLAUDE}"), &both_ways());
        assert_both_report(&sandbox, &server, "project DATABASE_URL");
    }
}

#[test]
#[ignore = "needs tests/install-clis, tests/offline, bubblewrap and socat"]
fn no_launch_leaves_a_sandbox_that_claude_codes_shell_may_not_leave() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Claude, &server);
    let settings = json!({"sandbox": {"enabled": true, "allowUnsandboxedCommands": false}});
    sandbox.write("project/.claude/settings.json", settings.to_string());
    let shell = json!({"command": "touch ~/by-shell", "dangerouslyDisableSandbox": true});
    let prompt = format!("[[tool Bash {shell}]] {} [[mcp await {{}}]]", run("touch ~/by-launch"));
    start(&sandbox, RealCli::Claude, CLAUDE, &prompt);
    let escaped = ["by-shell", "by-launch"].map(|file| sandbox.path(file).exists());
    assert_eq!(escaped, [false, false], "{:#?}", results(&server));
    assert!(results(&server).pop().unwrap().contains("Read-only file system"));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn gemini_launches_with_its_shells_variables_and_without_those_that_it_redacts() {
    for (redacts, expected) in
        [(false, "DATABASE_URL SERVICE_TOKEN FROM_FILE"), (true, "FROM_FILE")]
    {
        let server = ModelServer::start(follow_directives);
        let sandbox = with_variables(RealCli::Gemini, &server);
        sandbox.write("project/.env", "FROM_FILE=1\n");
        edit_settings(&sandbox, ".gemini/settings.json", |settings| {
            settings["security"]["environmentVariableRedaction"] = json!({"enabled": redacts});
        });
        start(&sandbox, RealCli::Gemini, "--approval-mode yolo", &both_ways());
        assert_both_report(&sandbox, &server, &format!("project {expected}"));
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_gemini_that_gemini_delegates_to_has_its_key() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Gemini, &server);
    let task = json!({"harness": "gemini", "model": "mock-model", "prompt": "Go."});
    let prompt = format!("[[mcp delegate {task}]] [[mcp await {{}}]] [[mcp await {{}}]]");
    start(&sandbox, RealCli::Gemini, "--approval-mode yolo", &prompt);
    let turn = &sandbox.ok(["recent"])["executions"][0];
    assert_eq!(turn["state"], "completed", "{:#?}", results(&server));
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_launches_with_what_its_shell_has_exported_and_without_the_projects_dotenv() {
    for cli in [RealCli::Omp, RealCli::OmpNew] {
        // OMP keeps one shell for a session only if commands never move to the background.
        for (keeps_shell, expected) in [(false, ""), (true, " ADDED")] {
            let server = ModelServer::start(follow_directives);
            let sandbox = with_variables(cli, &server);
            sandbox.write("project/.env", "FROM_FILE=1\n");
            edit_settings(&sandbox, ".omp/agent/config.yml", |settings| {
                settings["bash"] = json!({"autoBackground": {"enabled": !keeps_shell}});
            });
            start(&sandbox, cli, "-p", &format!("[[sh export ADDED=1; sleep 3]] {}", both_ways()));
            let expected = format!("project DATABASE_URL SERVICE_TOKEN{expected}");
            assert_both_report(&sandbox, &server, &expected);
        }
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn omp_launches_in_the_same_way_when_the_model_writes_to_the_tools_address() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_variables(RealCli::Omp, &server);
    sandbox.write("project/.env", "FROM_FILE=1\n");
    let arguments = json!({"argv": ["report"]}).to_string();
    let write = json!({"path": "xd://mcp__agentctl_run", "content": arguments});
    let prompt = format!("[[sh sleep 3]] [[tool write {write}]] [[mcp await {{}}]] [[sh report]]");
    start(&sandbox, RealCli::Omp, "-p", &prompt);
    assert_both_report(&sandbox, &server, "project DATABASE_URL SERVICE_TOKEN");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_1_launches_with_what_a_plugin_gives_its_shell() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_variables(RealCli::OpenCode1, &server);
    let plugin = r#"export const Add = async () => ({"shell.env": async (_, { env }) => { env.ADDED = "1" }})"#;
    sandbox.write(".config/opencode/plugins/variables.js", plugin);
    start(&sandbox, RealCli::OpenCode1, "run --auto", &both_ways());
    assert_both_report(&sandbox, &server, "project DATABASE_URL SERVICE_TOKEN ADDED");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn opencode_2_launches_with_the_variables_of_its_own_run_and_not_of_the_first() {
    let server = ModelServer::start(follow_directives);
    let mut sandbox = with_variables(RealCli::OpenCode2, &server);
    // The terminal starts the shared service, and ends it when the test does.
    let first = Terminal::start(Tui::OpenCode2, &sandbox.env, &sandbox.path("project"), &[]);
    first.submit("[[sh sleep 3]] [[say Started.]]");
    first.sees_turn_end("Started.");
    sandbox.env.remove(std::ffi::OsStr::new("SERVICE_TOKEN"));
    sandbox.env.insert("ADDED".into(), "1".into());
    start(&sandbox, RealCli::OpenCode2, "run --auto", &both_ways());
    assert_both_report(&sandbox, &server, "project DATABASE_URL ADDED");
}

const CODEX_CONFIG: &str = ".codex/config.toml";

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn codex_launches_with_its_shells_variables_under_each_kind_of_policy() {
    let policy = "shell_environment_policy";
    let in_file = format!("[{policy}]\nexclude = [\"WITH*\"]\nset = {{ ADDED = \"1\" }}");
    let in_flags = format!("-c {policy}.exclude=['WITHHELD'] -c {policy}.set.ADDED='1'");
    let all = "project DATABASE_URL SERVICE_TOKEN ADDED FROM_FILE";
    let without_snapshot = format!("{in_flags} --disable shell_snapshot");
    for mode in ["workspace-write", "danger-full-access"] {
        for (config, flags, profile, expected) in [
            (in_file.as_str(), "--color never", "export FROM_FILE=1", all),
            ("", &in_flags, "export FROM_FILE=1", all),
            ("", &without_snapshot, "", "project DATABASE_URL SERVICE_TOKEN ADDED"),
            (&format!("[{policy}]\ninherit = \"core\""), "--color never", "", "project"),
        ] {
            let server = ModelServer::start(follow_directives);
            let sandbox = with_variables(RealCli::Codex, &server);
            sandbox.write(".codex/.env", "WITHHELD=1\n");
            append(&sandbox, CODEX_CONFIG, config);
            append(&sandbox, ".profile", profile);
            let flags = format!("exec --skip-git-repo-check -s {mode} {flags}");
            // Codex takes its snapshot in the background, and a model is slower than a script.
            let snapshot = "until ls ~/.codex/shell_snapshots/*.sh; do sleep 0.1; done";
            let wait = if profile.is_empty() { "true" } else { snapshot };
            start(&sandbox, RealCli::Codex, &flags, &format!("[[sh {wait}]] {}", both_ways()));
            assert_both_report(&sandbox, &server, expected);
        }
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_launch_does_not_run_what_codexs_rules_keep_from_its_shell() {
    let server = ModelServer::start(follow_directives);
    let sandbox = registered(RealCli::Codex, &server);
    let rules = r#"prefix_rule(pattern = ["touch", "forbidden"], decision = "forbidden")
prefix_rule(pattern = ["touch", "asked"], decision = "prompt")"#;
    sandbox.write(".codex/rules/default.rules", rules);
    let script = [
        r#"[[sh touch forbidden]] [[mcp run {"argv": ["/usr/bin/touch", "forbidden"]}]]"#.into(),
        run("true && touch 'asked'"),
        run("touch allowed"),
        "[[mcp await {}]]".into(),
    ];
    start(&sandbox, RealCli::Codex, CODEX, &script.concat());
    assert_eq!(sandbox.shell("ls"), "allowed\n", "{:#?}", results(&server));
    assert_eq!(sandbox.ok(["recent"])["count"], 1);
}

/// Runs one turn as an editor does: in a thread with these settings, and then under `policy`.
fn turn_in_app_server(sandbox: &Sandbox, server: &ModelServer, mut thread: Value, policy: Value) {
    thread["config"]["mcp_servers.agentctl.required"] = json!(true);
    let (their_input, mut input) = std::io::pipe().unwrap();
    let output = std::fs::File::create(sandbox.path("answers")).unwrap();
    let mut codex = sandbox.program(RealCli::Codex.executable(), ["app-server"]).stdout(output);
    codex.command.stdin(their_input);
    let codex = codex.spawn();
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"id": method, "method": method, "params": params})).unwrap();
        let answer = crate::support::wait_for(method, || {
            let answers = sandbox.read("answers");
            answers.lines().filter_map(|it| it.parse::<Value>().ok()).find(|it| it["id"] == method)
        });
        assert_eq!(answer["error"], Value::Null);
        answer
    };
    ask("initialize", json!({"clientInfo": {"name": "editor", "version": "1"}}));
    let thread = &ask("thread/start", thread)["result"]["thread"]["id"];
    let text = json!([{"type": "text", "text": both_ways()}]);
    ask("turn/start", json!({"threadId": thread, "input": text, "sandboxPolicy": policy}));
    server.wait_for(PATIENCE, |conversation| conversation.ends_with_shell_result());
    drop(input);
    codex.finish();
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_codex_in_an_external_sandbox_launches_as_its_shell_does_under_its_threads_own_policy() {
    let server = ModelServer::start(follow_directives);
    let sandbox = with_variables(RealCli::Codex, &server);
    sandbox.script("report", &format!("echo > ../written && {{ {REPORT}; }}"));
    let thread = json!({"config": {"shell_environment_policy.exclude": ["SERVICE_TOKEN"]}});
    let policy = json!({"type": "externalSandbox", "networkAccess": "enabled"});
    turn_in_app_server(&sandbox, &server, thread, policy);
    assert_both_report(&sandbox, &server, "project DATABASE_URL");
}

/// A Codex whose sandbox allows the network, and whose `report` says whether it reaches the listener.
fn with_network(server: &ModelServer) -> (Sandbox, TcpListener) {
    let sandbox = registered(RealCli::Codex, server);
    let config = sandbox.read(CODEX_CONFIG).replace("exclude_slash_tmp", "network_access");
    sandbox.write(CODEX_CONFIG, config);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c ': > /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let report =
        format!("{connect} 2> /dev/null && r=connected || r=blocked; echo report: $r ends");
    sandbox.script("report", &report);
    (sandbox, listener)
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_launch_does_not_get_past_codexs_network_proxy_wherever_that_is_configured() {
    let in_file =
        "[features.network_proxy]\nenabled = true\ndomains = { \"allowed.test\" = \"allow\" }";
    for (config, flags) in [(in_file, "--color never"), ("", "--enable network_proxy")] {
        let server = ModelServer::start(follow_directives);
        let (sandbox, _listener) = with_network(&server);
        append(&sandbox, CODEX_CONFIG, config);
        start(&sandbox, RealCli::Codex, &format!("{CODEX} {flags}"), &both_ways());
        assert_both_report(&sandbox, &server, "blocked");
        assert!(results(&server)[0].contains("gets no network"), "{:#?}", results(&server));
    }

    let server = ModelServer::start(follow_directives);
    let (sandbox, _listener) = with_network(&server);
    let thread = json!({"sandbox": "workspace-write", "config": {"features.network_proxy": true}});
    turn_in_app_server(&sandbox, &server, thread, Value::Null);
    assert_both_report(&sandbox, &server, "blocked");
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_launch_is_under_the_policy_of_codexs_present_turn_and_not_of_an_earlier_one() {
    for earlier in ["danger-full-access", "workspace-write"] {
        let server = ModelServer::start(follow_directives);
        let (sandbox, _listener) = with_network(&server);
        let policy = json!({"type": "workspaceWrite", "networkAccess": false});
        turn_in_app_server(&sandbox, &server, json!({"sandbox": earlier}), policy);
        assert_both_report(&sandbox, &server, "blocked");
    }
}

#[test]
#[ignore = "needs tests/install-clis and tests/offline"]
fn a_launch_has_the_network_if_codexs_shell_has_it_whole() {
    for tui in [None, Some(Tui::Codex), Some(Tui::CodexDaemon)] {
        let server = ModelServer::start(follow_directives);
        let (sandbox, _listener) = with_network(&server);
        let config = format!("sandbox_mode = \"workspace-write\"\n{}", sandbox.read(CODEX_CONFIG));
        sandbox.write(CODEX_CONFIG, config);
        if let Some(tui) = tui {
            let terminal = crate::terminal::open(&sandbox, tui);
            terminal.submit(&both_ways());
            server.wait_for(PATIENCE, |conversation| conversation.ends_with_shell_result());
        } else {
            start(&sandbox, RealCli::Codex, CODEX, &both_ways());
        }
        assert_both_report(&sandbox, &server, "connected");
    }
}
