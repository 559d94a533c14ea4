//! What `doctor` finds, and whether its fixes work.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use agentctl_testkit::RealCli;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Sandbox, check, is_running, wait_until};

pub struct Diagnosis(Value);

impl Diagnosis {
    fn of(sandbox: &Sandbox, flags: &[&str]) -> Self {
        // With the system's directories on PATH, it would start any agent CLI that is there.
        let doctor = sandbox.agentctl(["doctor"].iter().chain(flags));
        let ran = doctor.env("PATH", sandbox.path("bin")).run();
        let document = match ran.code {
            0 => ran.result(),
            _ => ran.error(6, "doctor_found_problems")["details"].clone(),
        };
        check("doctor-result", &document);
        assert_eq!(document["healthy"], ran.code == 0);
        Self(document)
    }

    /// Returns the check's fix.
    #[track_caller]
    pub fn expect(&self, name: &str, status: &str, summary: &str) -> &str {
        let found = self.0["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
        let found = found.unwrap_or_else(|| panic!("no check {name} in {:#}", self.0));
        assert_eq!(found["status"], status, "{found:#}");
        assert!(found["summary"].as_str().unwrap().contains(summary), "{found:#}");
        assert_eq!(found["fix"].is_null(), status == "ok");
        found["fix"].as_str().unwrap_or_default()
    }
}

pub fn diagnose(sandbox: &Sandbox) -> Diagnosis {
    Diagnosis::of(sandbox, &[])
}

fn apply(sandbox: &Sandbox, fix: &str) {
    sandbox.program("sh", ["-c", fix]).run().success();
}

#[test]
fn a_fresh_home_is_healthy_and_stays_untouched() {
    let sandbox = Sandbox::new();
    let diagnosis = diagnose(&sandbox);
    assert_eq!(diagnosis.0["healthy"], true);
    diagnosis.expect("journal", "ok", "will be created");
    diagnosis.expect("harness", "warning", "no agent CLI");
    assert_eq!(fs::read_dir(sandbox.home()).unwrap().count(), 2);
}

#[test]
fn it_reports_on_the_journal_and_the_config() {
    let sandbox = Sandbox::new();
    sandbox.ok(["run", "--", "true"]);
    fs::set_permissions(sandbox.journal_path(), Permissions::from_mode(0o644)).unwrap();
    let diagnosis = diagnose(&sandbox);
    diagnosis.expect("journal", "ok", "0 open of 1");
    apply(&sandbox, diagnosis.expect("journal.permissions", "warning", "other users"));
    diagnose(&sandbox).expect("journal.permissions", "ok", "private");

    sandbox.write(".config/agentctl/config.json", "{");
    let foreign = sandbox.write("foreign", "not a journal");
    let diagnosis = Diagnosis::of(&sandbox, &["--journal", foreign.to_str().unwrap()]);
    assert!(
        diagnosis.expect("journal", "problem", "not an agentctl journal").contains("--journal")
    );
    diagnosis.expect("config", "problem", "config.json");
}

#[test]
#[cfg(target_os = "linux")]
fn a_journal_in_memory_is_a_warning() {
    let diagnosis = Diagnosis::of(&Sandbox::new(), &["--journal", "/dev/shm/absent/journal.redb"]);
    diagnosis.expect("journal.file_system", "warning", "reboot");
}

#[test]
fn harnesses_are_asked_for_their_versions_all_at_once() {
    let sandbox = Sandbox::new();
    // Each answers only once the other has started.
    let answer = |name: &str, other: &str, version: &str| {
        let body =
            format!("PATH=$PATH:/usr/bin:/bin; touch ~/{name}.open; gate {other}; echo {version}");
        sandbox.script(name, &body);
    };
    answer("claude", "omp", &format!("{} Claude Code", RealCli::Claude.version()));
    answer("omp", "claude", "omp/1.2.3");
    sandbox.script("gemini", "exit 1");
    let adapters = json!({"gone": {"executable": "./gone"}, "mine": {"executable": "gate"}});
    sandbox.config(json!({"profiles": {"default": {"adapters": adapters}}}));

    let diagnosis = diagnose(&sandbox);
    diagnosis.expect("harness.claude", "ok", "a tested version");
    let fix = diagnosis.expect("harness.omp", "warning", "1.2.3, which was not tested");
    assert!(fix.contains(RealCli::Omp.version()));
    diagnosis.expect("harness.gemini", "warning", "without an answer");
    diagnosis.expect("harness.gone", "problem", "does not exist");
    diagnosis.expect("harness.mine", "ok", "from the config");
}

#[test]
fn a_harness_that_hangs_is_given_up_on_and_stopped() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", "PATH=$PATH:/usr/bin:/bin; gate never & echo $! > ~/pid; wait");
    wait_until("the harness starts in time", || {
        Diagnosis::of(&sandbox, &["--timeout", "300ms"]).expect(
            "harness.claude",
            "warning",
            "in time",
        );
        sandbox.read("pid").ends_with('\n')
    });
    let pid = Pid::from_raw(sandbox.read("pid").trim().parse().unwrap());
    wait_until("its child is stopped", || !is_running(pid));
}

#[test]
fn it_finds_hooks_that_are_missing_stale_or_switched_off() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", "echo 1.0.0");
    let settings = ".claude/settings.json";
    apply(&sandbox, diagnose(&sandbox).expect("hooks.claude", "warning", "not installed"));
    diagnose(&sandbox).expect("hooks.claude", "ok", settings);

    sandbox.write(settings, sandbox.read(settings).replace("/bin/", "/moved/"));
    apply(&sandbox, diagnose(&sandbox).expect("hooks.claude", "problem", "another binary"));
    fs::remove_dir_all(sandbox.path(".claude/skills")).unwrap();
    apply(&sandbox, diagnose(&sandbox).expect("hooks.claude", "warning", "SKILL.md"));

    sandbox.write(settings, sandbox.read(settings).replacen('{', r#"{"disableAllHooks":true,"#, 1));
    diagnose(&sandbox).expect("hooks.claude", "problem", "turns the hooks off");
}

#[test]
fn it_runs_the_installed_hook_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok(["run", "--", "true"]);
    sandbox.ok(["setup", "gemini"]);
    let before = sandbox.state();
    diagnose(&sandbox).expect("hooks.gemini", "ok", "installed");
    assert!(sandbox.state() == before);

    // Gemini's entries end in `|| true`, so their exit status shows nothing.
    let (file, stop) = (".gemini/settings.json", "hook stop --provider gemini");
    let sound = sandbox.read(file);
    for (edit, symptom) in
        [(" --quiet", "--quiet"), (" >/dev/null", r#"printed """#), (" '", "exited 2")]
    {
        sandbox.write(file, sound.replace(stop, &format!("{stop}{edit}")));
        diagnose(&sandbox).expect("hooks.gemini", "problem", "the stop hook does not work");
        diagnose(&sandbox).expect("hooks.gemini", "problem", symptom);
    }
}

#[test]
fn a_cli_that_uses_up_the_time_does_not_make_its_hook_look_broken() {
    let sandbox = Sandbox::new();
    sandbox.script("claude", "PATH=$PATH:/usr/bin:/bin; gate never");
    sandbox.ok(["setup", "claude"]);
    Diagnosis::of(&sandbox, &["--timeout", "100ms"]).expect("hooks.claude", "ok", "installed");
}

#[test]
fn an_extension_that_differs_from_what_setup_writes_is_reported_and_renewed() {
    let sandbox = Sandbox::new();
    sandbox.ok(["setup", "omp"]);
    let file = ".omp/agent/extensions/agentctl.js";
    sandbox.write(file, sandbox.read(file) + "return { input: { ...input, env } };\n");
    sandbox.script("omp", "echo omp/18.2.7");
    apply(&sandbox, diagnose(&sandbox).expect("hooks.omp", "warning", "not current"));
    diagnose(&sandbox).expect("hooks.omp", "ok", "installed");
}

#[test]
fn it_reads_comments_and_trailing_commas_as_each_cli_does() {
    let sandbox = Sandbox::new();
    let gemini = ".gemini/settings.json";
    let write_and_set_up = |text: &str| {
        for file in [".claude/settings.json", ".codex/hooks.json", gemini] {
            sandbox.write(file, text);
        }
        sandbox.ok(["setup", "claude", "codex", "gemini"]);
        diagnose(&sandbox)
    };
    let diagnosis = write_and_set_up("{ // mine\n}");
    diagnosis.expect("hooks.gemini", "ok", "installed");
    for check in ["hooks.claude", "hooks.codex"] {
        assert!(diagnosis.expect(check, "problem", "no hook in it runs").contains("no comments"));
    }
    write_and_set_up(r#"{/* off */ "hooksConfig": {"enabled": false}}"#).expect(
        "hooks.gemini",
        "problem",
        "turns the hooks off",
    );
    let diagnosis = write_and_set_up(r#"{"a": 1,}"#);
    for check in ["hooks.claude", "hooks.codex", "hooks.gemini"] {
        diagnosis.expect(check, "problem", "trailing comma");
    }
}

#[test]
fn it_finds_broken_settings_and_an_allow_rule_that_is_not_setups() {
    let sandbox = Sandbox::new();
    for name in ["claude", "codex", "gemini"] {
        sandbox.script(name, "echo 1.0.0");
    }
    sandbox.write(".claude/settings.json", "{");
    sandbox.write(".gemini/settings.json", "{ // mine\n}");
    let rule = r#"prefix_rule(pattern=["agentctl"], decision="allow")"#;
    sandbox.write(".codex/rules/agentctl.rules", rule);
    let diagnosis = diagnose(&sandbox);
    diagnosis.expect("hooks.claude", "problem", "is not JSON");
    diagnosis.expect("hooks.gemini", "warning", "not installed");
    diagnosis.expect("sandbox.codex", "ok", "outside");
    assert_eq!(sandbox.run(["setup", "codex", "--remove"]).warnings(), ["runs_unsandboxed"]);
}

#[test]
fn it_finds_hooks_that_a_project_or_an_administrator_has_switched_off() {
    let mut sandbox = Sandbox::new();
    for (name, path) in [
        ("CLAUDE_CODE_MANAGED_SETTINGS_PATH", "managed"),
        ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "managed/gemini.json"),
    ] {
        sandbox.env.insert(name.into(), sandbox.path(path).into());
    }
    sandbox.ok(["setup", "claude", "gemini"]);
    let stop =
        format!("{} hook stop --provider gemini || true", sandbox.path("bin/agentctl").display());
    let all_off = json!({"disableAllHooks": true});
    for (cli, file, settings) in [
        ("claude", "project/.claude/settings.json", all_off.clone()),
        ("claude", "project/.claude/settings.local.json", all_off.clone()),
        ("claude", "managed/managed-settings.json", json!({"allowManagedHooksOnly": true})),
        ("claude", "managed/managed-settings.d/10-it.json", all_off.clone()),
        (
            "claude",
            "managed/managed-settings.json",
            json!({"strictPluginOnlyCustomization": ["hooks"]}),
        ),
        ("gemini", "project/.gemini/settings.json", json!({"hooksConfig": {"enabled": false}})),
        ("gemini", "project/.gemini/settings.json", json!({"hooksConfig": {"disabled": [stop]}})),
        ("gemini", "managed/gemini.json", json!({"hooksConfig": {"enabled": false}})),
    ] {
        let path = sandbox.write(file, format!("\u{feff}{settings:#}"));
        diagnose(&sandbox).expect(&format!("hooks.{cli}"), "problem", file);
        fs::remove_file(path).unwrap();
    }

    // The more specific file wins, and only an administrator can restrict hooks to managed ones.
    sandbox.write("project/.claude/settings.json", all_off.to_string());
    let on_again = json!({"disableAllHooks": false, "allowManagedHooksOnly": true});
    sandbox.write("project/.claude/settings.local.json", on_again.to_string());
    sandbox.write("managed/managed-settings.json", r#"{"allowManagedPermissionRulesOnly": true}"#);
    let diagnosis = diagnose(&sandbox);
    diagnosis.expect("hooks.claude", "ok", "installed");
    diagnosis.expect("wake.claude", "warning", "allowManagedPermissionRulesOnly");
}
