use serde_json::{Value, json};

use crate::support::{AGENTCTL, Sandbox};

const CONFIG: &str = ".codex/config.toml";

fn check(sandbox: &Sandbox, name: &str) -> Value {
    let ran = sandbox.run(["doctor"]);
    let report = if ran.code == 0 { &ran.json["result"] } else { &ran.json["error"]["details"] };
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn codex_gets_the_server_by_default_and_every_other_byte_of_its_config_is_kept() {
    let lived_in = "# Mine.\nmodel   = 'x' # why\nb.x = 1\na = 2\nb.y = 3\n\n[mcp_servers.other]\ncommand = \"o\"\n\n\n# Last.\n";
    let saved = [
        lived_in.into(),
        format!("\u{feff}{}", lived_in.replace('\n', "\r\n")),
        lived_in.trim_end().into(),
        "\n".into(),
        String::new(),
    ];
    for before in saved {
        let sandbox = Sandbox::new();
        sandbox.write(CONFIG, &before);
        sandbox.ok(["setup", "codex"]);
        let after = sandbox.read(CONFIG);
        assert!(
            after.starts_with(&before)
                && after.contains("tools.delegate.approval_mode = \"prompt\"")
        );
        assert_eq!(after.contains("\r\n"), !after.replace("\r\n", "").contains('\n'));
        assert_eq!(check(&sandbox, "mcp.codex")["status"], "ok");
        sandbox.ok(["setup", "codex"]);
        assert_eq!(sandbox.read(CONFIG), after);
        sandbox.ok(["setup", "--remove"]);
        assert_eq!(sandbox.read(CONFIG), before);
    }
}

#[test]
fn what_the_user_and_codex_add_to_the_entry_survives_an_upgrade_and_goes_with_it() {
    let sandbox = Sandbox::new();
    let entry = |program: &str| {
        format!(
            "a = 1\n\n[mcp_servers.agentctl]\ncommand = \"{program}\" # mine\nargs = [\n  \"mcp\",\n]\n\n\
             [other]\nb = 2\n\n[mcp_servers.agentctl.tools.logs]\napproval_mode = \"approve\"\n"
        )
    };
    sandbox.write(CONFIG, entry("/gone/agentctl"));
    assert_eq!(check(&sandbox, "mcp.codex")["status"], "problem");
    sandbox.ok(["setup", "codex"]);
    let program = sandbox.read(CONFIG).split('"').nth(1).unwrap().to_owned();
    assert_eq!(std::fs::canonicalize(&program).unwrap(), std::fs::canonicalize(AGENTCTL).unwrap());
    assert_eq!(sandbox.read(CONFIG), entry(&program));
    sandbox.ok(["setup", "codex", "--no-mcp"]);
    assert_eq!(sandbox.read(CONFIG), "a = 1\n\n[other]\nb = 2\n");
}

#[test]
fn a_config_that_cannot_take_the_server_stops_setup_only_if_the_server_was_asked_for() {
    for (config, cause) in [
        ("a = 1\nmodel = \n", "not TOML (line 2"),
        ("mcp_servers = {}\n", "a header of its own"),
        ("[mcp_servers.agentctl]\ncommand = \"other\"\n", "runs another program"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(CONFIG, config);
        let error = sandbox.run(["setup", "codex", "--mcp"]).error(2, "settings_not_editable");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(!sandbox.path(".codex/hooks.json").exists());
        assert_eq!(sandbox.run(["setup", "codex"]).success().warnings(), ["mcp_not_registered"]);
        assert_eq!(check(&sandbox, "hooks.codex")["status"], "ok");
        assert!(!sandbox.read(".codex/skills/agentctl/SKILL.md").contains("`await {}`"));
        sandbox.ok(["setup", "--remove"]);
        assert_eq!(sandbox.read(CONFIG), config);
    }
}

#[test]
fn the_others_get_it_on_request_with_no_approval_and_lose_it_without_a_trace() {
    let files = [
        ("claude", ".claude.json", "mcpServers"),
        ("gemini", ".gemini/settings.json", "mcpServers"),
        ("opencode", ".config/opencode/opencode.json", "mcp"),
        ("omp", ".omp/agent/mcp.json", "mcpServers"),
    ];
    for (cli, file, key) in files {
        for servers in [None, Some(json!({})), Some(json!({"other": {"command": "o"}}))] {
            let sandbox = Sandbox::new();
            let mut settings = json!({"theme": "dark"});
            servers.into_iter().for_each(|servers| settings[key] = servers);
            let before = format!("{settings:#}\n").replace('\n', "\r\n");
            sandbox.write(file, &before);
            sandbox.ok(["setup", cli]);
            assert_eq!(check(&sandbox, &format!("mcp.{cli}")), Value::Null);
            sandbox.ok(["setup", cli, "--mcp"]);
            let registered = sandbox.read(file);
            let all = registered.clone() + &sandbox.read(".claude/settings.json");
            // The hook's matcher, and the rule for the tool that a wake offers.
            let all = all.replace("mcp__agentctl__.*", "").replace("mcp__agentctl__await", "");
            assert!(!all.contains("trust") && !all.contains("mcp__agentctl"), "{all}");
            sandbox.ok(["setup", cli]);
            assert_eq!(sandbox.read(file), registered);
            for name in ["mcp", "hooks"] {
                assert_eq!(check(&sandbox, &format!("{name}.{cli}"))["status"], "ok");
            }
            sandbox.ok(["setup", "--remove"]);
            assert_eq!(sandbox.read(file), before);
        }
    }
}

#[test]
fn reminders_and_the_skill_name_the_tool_only_where_it_is_registered() {
    for (flag, is_named) in [("--mcp", true), ("--no-mcp", false)] {
        let sandbox = Sandbox::new();
        sandbox.ok(["setup", "codex", flag]);
        let launch = sandbox.agentctl(["run", "--detach", "--", "true"]);
        let id = launch.env("CODEX_THREAD_ID", "t").run().id();
        sandbox.wait_for_end(&id);
        for hook in ["session-start", "prompt", "stop"] {
            let hook = sandbox.agentctl(["hook", hook, "--provider", "codex"]);
            let text = hook.stdin(r#"{"session_id": "t"}"#).run().text();
            assert!(text.contains(&id) && text.contains("MCP tool await") == is_named, "{text}");
        }
        assert_eq!(
            sandbox.read(".codex/skills/agentctl/SKILL.md").contains("`await {}`"),
            is_named
        );
    }
}

#[test]
fn removing_does_not_pass_over_a_config_that_has_the_server_and_no_longer_parses() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "codex"]);
    sandbox.write(CONFIG, sandbox.read(CONFIG) + "model = \n");
    sandbox.run(["setup", "--remove"]).error(2, "settings_not_editable");
}

#[test]
fn doctor_warns_of_a_codex_entry_that_is_disabled_or_has_only_its_command() {
    let minimal =
        format!("[mcp_servers.agentctl]\ncommand = {}\nargs = [\"mcp\"]\n", json!(AGENTCTL));
    for (more, cause) in [("", "lacks env_vars"), ("enabled = false\n", "disabled")] {
        let sandbox = Sandbox::new();
        sandbox.write(CONFIG, minimal.clone() + more);
        let found = check(&sandbox, "mcp.codex");
        assert!(found["status"] == "warning" && found.to_string().contains(cause), "{found}");
    }
}

#[test]
fn a_delegated_codex_gets_the_server_without_losing_what_its_user_chose() {
    let flags_under = |entry: &str| {
        let sandbox = Sandbox::new();
        sandbox.script("codex", r#"printf '%s\n' "$@" > "$HOME/flags""#);
        sandbox.write(CONFIG, format!("\u{feff}[mcp_servers.agentctl]\r\n{entry}\r\n"));
        sandbox.run(["delegate", "--harness", "codex", "Go."]);
        sandbox.read("flags")
    };
    let own = "command = 'agentctl'\r\nenv_vars = ['MY_KEY']\r\ntools.run.approval_mode = 'prompt'";
    let flags = flags_under(own);
    assert!(
        flags.contains(r#""AGENTCTL_EXECUTION_ID","#) && flags.contains(r#""MY_KEY"]"#),
        "{flags}"
    );
    assert!(flags.contains("tools.cancel.") && !flags.contains("tools.run."), "{flags}");
    for entry in ["url = 'http://localhost'", "command = 'agentctl'\r\nenabled = false"] {
        let flags = flags_under(entry);
        assert!(flags.contains("exec") && !flags.contains("mcp_servers"), "{flags}");
    }
}
