//! Installing the hooks in other programs' settings, and taking them out again.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{AGENTCTL, Sandbox, column};

const SETTINGS: &str = ".claude/settings.json";
const GEMINI_SETTINGS: &str = ".gemini/settings.json";
const SKILL: &str = ".claude/skills/agentctl/SKILL.md";
const RULE: &str = ".codex/rules/agentctl.rules";

impl Sandbox {
    /// Leaves only the test's own programs on `PATH`, so that no real agent CLI can be found.
    pub fn with_only_own_programs(mut self) -> Self {
        self.env.insert("PATH".into(), self.path("bin").into());
        self
    }

    fn settings(&self, relative: &str) -> Value {
        serde_json::from_str(&self.read(relative)).unwrap()
    }
}

/// One field of every file in a result.
fn files(setup: &Value, field: &str) -> Vec<String> {
    let harnesses = setup["harnesses"].as_array().unwrap();
    harnesses.iter().flat_map(|harness| column(&harness["files"], field)).collect()
}

#[test]
fn it_plans_installs_repeats_and_removes() {
    let sandbox = Sandbox::new().with_only_own_programs();
    let all = ["setup", "claude", "codex", "gemini", "omp", "opencode"];
    let exist = |paths: &[String]| paths.iter().filter(|path| fs::exists(path).unwrap()).count();

    let plan = sandbox.ok(all.iter().chain(&["--plan"]));
    let paths = files(&plan, "path");
    assert_eq!(files(&plan, "action"), ["create"; 11]);
    assert_eq!(fs::read_dir(sandbox.home()).unwrap().count(), 2);

    let ran = sandbox.run(all);
    assert_eq!(ran.result()["harnesses"], plan["harnesses"]);
    assert_eq!((exist(&paths), ran.warnings()), (11, vec![]));
    assert!(plan["harnesses"][1]["steps"][0].as_str().unwrap().contains("/hooks"));
    // No permission but to collect, and no trust.
    let settings = sandbox.settings(SETTINGS);
    assert_eq!(Vec::from_iter(settings.as_object().unwrap().keys()), ["hooks", "permissions"]);
    let rules = settings["permissions"]["allow"].as_array().unwrap();
    assert_eq!(settings["permissions"], json!({"allow": rules}));
    assert!(rules.iter().all(|rule| rule.as_str().unwrap().contains("agentctl await --children")));
    assert!(!sandbox.path(RULE).exists() && !sandbox.read(".codex/config.toml").contains("trust"));

    let inode = || fs::metadata(sandbox.path(SETTINGS)).unwrap().ino();
    let before = inode();
    assert_eq!(files(&sandbox.ok(all), "action"), ["unchanged"; 11]);
    assert_eq!(inode(), before);

    sandbox.ok(["setup", "--remove"]);
    assert_eq!(exist(&paths), 0);
    assert!(!sandbox.path(".claude/skills/agentctl").exists());
    assert!(files(&sandbox.ok(["setup", "--remove"]), "action").iter().all(|it| it == "unchanged"));
}

#[test]
fn with_none_named_it_takes_those_on_path() {
    let sandbox = Sandbox::new().with_only_own_programs();
    sandbox.run(["setup"]).error(6, "no_harness_found");
    for name in ["omp", "codex"] {
        symlink("gate", sandbox.path("bin").join(name)).unwrap();
    }
    assert_eq!(column(&sandbox.ok(["setup"])["harnesses"], "harness"), ["codex", "omp"]);
    sandbox.run(["setup", "cursor"]).error(2, "invalid_arguments");
}

#[test]
fn every_other_byte_stays_and_removal_restores_the_file() {
    let theirs = r#"{"matcher":"","hooks":[{"type":"command","command":"/x/agentctl-wrapper.sh hook stop --provider claude"}]}"#;
    for before in [
        "\u{feff}{\"a\":1}".to_owned(),
        "{\n\t\"z\": 1.50,\n\t\"a\": [1e3, 12345678901234567890123, \"\\u00e9\\/\"]\n}".to_owned(),
        format!(
            "{{\r\n    \"hooks\": {{\r\n        \"Stop\": [\r\n            {theirs}\r\n        ]\r\n    }}\r\n}}\r\n"
        ),
        format!(r#" {{"hooks": {{"PreToolUse": [], "Stop": [ {theirs} ]}}, "a" : 1, "a" : 2}} "#),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(SETTINGS, &before);
        sandbox.ok(["setup", "claude"]);

        let after = sandbox.read(SETTINGS);
        let mut rest = after.chars();
        assert!(before.chars().all(|kept| rest.any(|character| character == kept)), "{after}");
        assert_eq!(after.matches("/agentctl hook ").count(), 6);
        assert_eq!(after.contains('\n'), before.contains('\n'));
        assert_eq!(
            after.matches('\r').count() == after.matches('\n').count(),
            !before.contains('\t')
        );
        assert_eq!(after.contains("\n\t\t\"Stop\": [\n\t\t\t{\n"), before.contains('\t'));

        sandbox.ok(["setup", "claude", "--remove"]);
        assert_eq!(sandbox.read(SETTINGS), before);
    }
}

#[test]
fn comments_and_trailing_commas_survive_setup_and_removal() {
    for before in [
        "{ // mine\n}",
        "{/* mine */}",
        "\u{feff}// é\r\n{\r\n\t\"a\": 1 // one \r\n\r\n\t// last\r\n}\r\n// end",
        "{\n\n  \"a\": [1, 2,], // one\n\n}\n",
        "{\"a\": 1 // one\n}",
        "{\n  /* a */ \"a\": 1 /* b */ , /* c */\n}",
        r#"{"url": "http://a/*b*/", "cut": "\ud83d", /* , */ "b": {},}"#,
        "{\n  \"hooks\": {\n    // none yet\n  }\n}",
        r#"{"hooks" /* none yet */ : {}}"#,
        "{\"hooks\": {\"AfterAgent\": [ // off\n], \"BeforeAgent\": [{\"hooks\": [],}, /* x */],},}",
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(GEMINI_SETTINGS, before);
        sandbox.ok(["setup", "gemini"]);

        let after = sandbox.read(GEMINI_SETTINGS);
        let mut rest = after.chars();
        assert!(before.chars().all(|kept| rest.any(|character| character == kept)), "{after}");
        let mut plain = after.trim_start_matches('\u{feff}').replace("\\ud83d", "");
        json_strip_comments::strip(&mut plain).unwrap();
        let settings: Value = serde_json::from_str(&plain).expect(&after);
        for event in ["BeforeAgent", "AfterAgent"] {
            assert!(settings["hooks"][event].to_string().contains("/agentctl hook "), "{after}");
        }
        assert_eq!(files(&sandbox.ok(["setup", "gemini"]), "action"), ["unchanged"; 2]);

        sandbox.ok(["setup", "gemini", "--remove"]);
        assert_eq!(sandbox.read(GEMINI_SETTINGS), before);
    }
}

#[test]
fn a_comment_stays_on_the_line_that_it_describes() {
    let sandbox = Sandbox::new();
    sandbox.write(GEMINI_SETTINGS, "{\n  \"a\": 1 // one\n}");
    sandbox.ok(["setup", "gemini"]);
    assert!(sandbox.read(GEMINI_SETTINGS).starts_with("{\n  \"a\": 1, // one\n  \"hooks\": {\n"));
}

#[test]
fn removal_keeps_the_comments_that_were_written_around_its_entries() {
    let sandbox = Sandbox::new();
    let settings = |groups: &str| {
        let ours = r#"{"hooks":[{"command":"agentctl hook stop --provider gemini"}]}"#;
        format!(r#"{{"hooks":{{"AfterAgent":[{}]}}}}"#, groups.replace("OURS", ours))
    };
    for (before, after) in [
        ("/* a */ OURS /* b */, /* c */ {}", "/* a */ /* b */ /* c */ {}"),
        ("{}, // a\nOURS", "{} // a\n"),
        ("// a\nOURS, {}", "// a\n {}"),
        ("\n  OURS, // a\n", " // a\n"),
        ("OURS, {}", "{}"),
    ] {
        sandbox.write(GEMINI_SETTINGS, settings(before));
        sandbox.ok(["setup", "gemini", "--remove"]);
        assert_eq!(sandbox.read(GEMINI_SETTINGS), settings(after));
    }
}

#[test]
fn its_entries_are_recognised_after_the_binary_has_moved() {
    let sandbox = Sandbox::new();
    let old = json!({"command": "'/old place/agentctl' hook stop --provider claude", "timeout": 9});
    let theirs = json!({"command": "say done"});
    let groups = json!([{"hooks": [old, theirs]}, {"hooks": [old]}]);
    sandbox.write(SETTINGS, json!({"hooks": {"Stop": groups}}).to_string());

    sandbox.ok(["setup", "claude", "--no-wake"]);
    let command = format!("{} hook stop --provider claude", sandbox.path("bin/agentctl").display());
    let updated = json!([{"hooks": [{"command": command, "timeout": 9}, theirs]}]);
    assert_eq!(sandbox.settings(SETTINGS)["hooks"]["Stop"], updated);

    sandbox.ok(["setup", "claude", "--remove"]);
    assert_eq!(sandbox.settings(SETTINGS), json!({"hooks": {"Stop": [{"hooks": [theirs]}]}}));
}

#[test]
fn an_installation_of_the_first_release_is_upgraded_in_place() {
    let sandbox = Sandbox::new().with_only_own_programs();
    let released = |provider: &str| {
        let group = |hook: &str| {
            let program = sandbox.path("bin/agentctl");
            let command = format!("{} hook {hook} --provider {provider}", program.display());
            json!({"hooks": [{"type": "command", "command": command}]})
        };
        let theirs = json!({"hooks": [{"type": "command", "command": "theirs"}]});
        json!({"hooks": {
            "PreToolUse": [theirs],
            "SessionStart": [group("session-start"), theirs],
            "Stop": [theirs, group("stop")],
        }})
    };
    for (provider, file) in [("claude", SETTINGS), ("codex", ".codex/hooks.json")] {
        sandbox.write(file, released(provider).to_string());
        sandbox.ok(["setup", provider]);
        for (event, before) in released(provider)["hooks"].as_object().unwrap() {
            let after = &sandbox.settings(file)["hooks"][event];
            assert!(after.as_array().unwrap().starts_with(before.as_array().unwrap()), "{after}");
        }
    }
    let mut upgraded = sandbox.settings(SETTINGS);
    let added = upgraded["hooks"]["PreToolUse"].as_array_mut().unwrap().remove(1);
    assert_eq!(added["matcher"], "Bash");
    assert!(added["hooks"][0]["command"].as_str().unwrap().contains(" hook pre-tool-use "));

    let doctor = || sandbox.run(["doctor", "--output", "text"]);
    doctor().success();
    sandbox.write(SETTINGS, upgraded.to_string());
    // The guard still works, so this is only a warning.
    assert!(doctor().success().text().contains("agentctl setup claude"));

    sandbox.ok(["setup", "claude"]);
    sandbox.ok(["setup", "--remove"]);
    assert!(!sandbox.read(SETTINGS).contains("agentctl"));
}

#[test]
fn a_symlink_and_the_mode_behind_it_are_kept() {
    let sandbox = Sandbox::new();
    let target = sandbox.write("dotfiles/claude.json", "{}");
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(sandbox.path(".claude")).unwrap();
    symlink("../dotfiles/claude.json", sandbox.path(SETTINGS)).unwrap();

    sandbox.ok(["setup", "claude"]);
    assert!(sandbox.path(SETTINGS).is_symlink());
    assert!(sandbox.read("dotfiles/claude.json").contains("hook stop"));
    assert_eq!(fs::metadata(target).unwrap().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(sandbox.path("dotfiles")).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_written_back_faithfully_stops_everything() {
    let sandbox = Sandbox::new();
    let refused = |cause: &str| {
        let error = sandbox.run(["setup", "claude", "gemini"]).error(2, "settings_not_editable");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(!sandbox.path(".claude").exists());
    };
    for (text, cause) in [
        (&b"{'a':1}"[..], "not JSON"),
        (b"{a:1}", "not JSON"),
        (br#"{"a":1 "b":2}"#, "not JSON"),
        (br#"{"a":0x1}"#, "not JSON"),
        (br#"{"a":[,]}"#, "not JSON"),
        (b"{\"a\":\"\n\"}", "not JSON"),
        (b"{} /* unclosed", "not JSON"),
        (b"{ # mine\n}", "not JSON"),
        (b"{} {}", "trailing"),
        (b"[]", "not a JSON object"),
        (b"{\"a\":\"\xff\"}", "UTF-8"),
        (br#"{"hooks":[]}"#, "not an object"),
        (br#"{"hooks":{"AfterAgent":null}}"#, "not a list"),
        (br#"{"hooks":{},"hooks":{}}"#, "twice"),
    ] {
        let path = sandbox.write(".gemini/settings.json", text);
        refused(cause);
        assert_eq!(fs::read(path).unwrap(), text);
    }
    let path = sandbox.write(".gemini/settings.json", "{}");
    fs::hard_link(&path, sandbox.path("twin")).unwrap();
    refused("hard links");
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    refused("read-only");
}

#[test]
fn each_clis_own_variable_moves_its_directory() {
    for (harness, variable, value, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "../x", "x/settings.json"),
        ("codex", "CODEX_HOME", "../x", "x/hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", "../x", "x/.gemini/settings.json"),
        ("omp", "PI_CODING_AGENT_DIR", "../x", "x/extensions/agentctl.js"),
        ("omp", "PI_CONFIG_DIR", "x", "x/agent/extensions/agentctl.js"),
        ("omp", "OMP_PROFILE", "x", ".omp/profiles/x/agent/extensions/agentctl.js"),
        ("opencode", "OPENCODE_CONFIG_DIR", "../x", "x/plugins/agentctl.js"),
        ("opencode", "XDG_CONFIG_HOME", "../x", "x/opencode/plugins/agentctl.js"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.agentctl(["setup", harness]).env(variable, value).run().success();
        assert!(sandbox.read(file).contains("/bin/agentctl"), "{variable}");
    }
}

#[test]
fn the_installed_command_guards_the_journal_of_the_sessions_environment() {
    let mut sandbox = Sandbox::new();
    let awkward = sandbox.path("it's $HOME");
    fs::create_dir(&awkward).unwrap();
    symlink(AGENTCTL, awkward.join("agentctl")).unwrap();
    let setup = sandbox.agentctl(["setup", "gemini", "--journal", "flagged.redb"]);
    assert_eq!(setup.env("PATH", &awkward).run().warnings(), ["journal_not_inherited"]);

    sandbox.env.insert("AGENTCTL_STATE_HOME".into(), sandbox.path("elsewhere").into());
    let session = ["--provider", "gemini", "--native-session-id", "s"];
    let child = sandbox.run(session.iter().chain(&["run", "--detach", "--", "true"])).id();
    let settings = sandbox.settings(".gemini/settings.json");
    let command = settings["hooks"]["AfterAgent"][0]["hooks"][0]["command"].as_str().unwrap();
    let hook = || sandbox.program("sh", ["-c", command]).stdin(r#"{"session_id":"s"}"#).run();
    assert!(hook().text().contains(&child));
    sandbox.ok(["await", &child]);

    // Gemini would take any other status for a block.
    fs::remove_dir_all(awkward).unwrap();
    hook().success();
}

#[test]
fn a_file_that_the_user_took_over_is_neither_replaced_nor_removed() {
    let sandbox = Sandbox::new();
    sandbox.write(SKILL, "mine");
    assert_eq!(sandbox.run(["setup", "claude"]).warnings(), ["file_kept"]);
    sandbox.ok(["setup", "claude", "--remove"]);
    assert_eq!(sandbox.read(SKILL), "mine");
}

#[test]
fn the_allow_rule_is_written_only_when_asked_for_and_says_what_it_allows() {
    let sandbox = Sandbox::new();
    sandbox.run(["setup", "claude", "--allow-unsandboxed"]).error(2, "invalid_arguments");
    let ran = sandbox.run(["setup", "codex", "--allow-unsandboxed"]);
    let warning = ran.json["warnings"][0]["message"].as_str().unwrap();
    assert!(
        warning.contains("lets anything launched through agentctl run outside Codex's sandbox")
    );
    assert!(sandbox.read(RULE).contains(r#"decision="allow""#));

    assert_eq!(sandbox.run(["setup", "codex"]).warnings(), ["runs_unsandboxed"]);
    assert_eq!(sandbox.run(["setup", "codex", "--remove"]).warnings(), [""; 0]);
    assert!(!sandbox.path(RULE).exists());
}

#[test]
fn a_rule_follows_the_binary_but_one_that_the_user_took_back_stays_so() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "codex", "--allow-unsandboxed"]);
    let rule = sandbox.read(RULE);
    for edited in [rule.replace("prefix_", "# prefix_"), rule.replace("\"allow", "\"prompt")] {
        sandbox.write(RULE, &edited);
        assert_eq!(sandbox.run(["setup", "codex"]).warnings(), [""; 0]);
        assert_eq!(sandbox.read(RULE), edited);
    }
    sandbox.write(RULE, rule.replace("/bin/", "/moved/"));
    sandbox.ok(["setup", "codex"]);
    assert_eq!(sandbox.read(RULE), rule);
}

#[test]
fn removal_survives_shared_skills_and_broken_settings_that_have_no_hook_of_ours() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "claude"]);
    fs::create_dir(sandbox.path(".codex")).unwrap();
    symlink("../.claude/skills", sandbox.path(".codex/skills")).unwrap();
    sandbox.ok(["setup", "codex", "--allow-unsandboxed"]);
    sandbox.write(".gemini/settings.json", "{ // agentctl hook stop --provider gemini\n");
    sandbox.run(["setup", "--remove"]).error(2, "settings_not_editable");
    sandbox.write(".gemini/settings.json", b"{ // \xff\n}");
    sandbox.ok(["setup", "--remove"]);
    assert!(!sandbox.path(RULE).exists() && !sandbox.path(SKILL).exists());
}

#[test]
fn each_matcher_keeps_its_entry() {
    let sandbox = Sandbox::new();
    let groups = |program: &str| {
        let entry = json!({"command": format!("{program} hook session-start --provider claude")});
        json!(["startup", "compact"].map(|matcher| json!({"matcher": matcher, "hooks": [entry]})))
    };
    sandbox
        .write(SETTINGS, json!({"hooks": {"SessionStart": groups("/old/agentctl")}}).to_string());
    sandbox.ok(["setup", "claude", "--no-wake"]);
    let updated = groups(sandbox.path("bin/agentctl").to_str().unwrap());
    assert_eq!(sandbox.settings(SETTINGS)["hooks"]["SessionStart"], updated);
}

#[test]
fn removal_says_when_it_moves_hooks_that_codex_trusted() {
    let sandbox = Sandbox::new();
    let [ours, theirs] = ["agentctl hook stop --provider codex", "say done"]
        .map(|command| json!({"hooks": [{"command": command}]}));
    let steps = |groups: Value| {
        sandbox.write(".codex/hooks.json", json!({"hooks": {"Stop": groups}}).to_string());
        sandbox.ok(["setup", "codex", "--remove"])["harnesses"][0]["steps"].clone()
    };
    assert_eq!(steps(json!([theirs, ours])), json!([]));
    assert_eq!(steps(json!([ours, theirs])), json!(["trust your other hooks again in /hooks"]));
}

#[test]
fn an_empty_hooks_object_of_the_users_own_survives_removal() {
    let (sandbox, before) = (Sandbox::new(), "{\n  \"hooks\": {}\n}\n");
    for (cli, file) in [("gemini", ".gemini/settings.json"), ("claude", ".claude/settings.json")] {
        sandbox.write(file, before);
        sandbox.ok(["setup", cli]);
        sandbox.ok(["setup", cli, "--mcp"]);
        sandbox.ok(["setup", "--remove"]);
        assert_eq!(sandbox.read(file), before);
    }
}
