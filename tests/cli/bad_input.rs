//! Each mistake gets its own clear error, and changes nothing.

use std::fs;

use agentctl_journal::internal::Format;

use crate::support::Sandbox;

/// Runs a command that must be refused in words that hold `cause`, leaving the state as it was.
#[track_caller]
fn refused(sandbox: &Sandbox, args: &[&str], code: i32, diagnostic_code: &str, cause: &str) {
    let before = sandbox.state();
    let error = sandbox.run(args).error(code, diagnostic_code);
    assert!(error["message"].as_str().unwrap().contains(cause), "{args:?}: {error:#}");
    assert!(sandbox.state() == before, "{args:?} changed the state");
}

#[test]
fn a_mistyped_id_is_told_from_an_unknown_one() {
    let sandbox = Sandbox::new();
    let done = sandbox.launch("gate end");
    let exit = sandbox.owner_exit(&done);
    sandbox.open("end");
    exit();
    let unknown = sandbox.run(["id", "generate", "exec"]).id();
    for command in ["await", "result", "cancel", "dismiss", "status", "events", "logs"] {
        let with = |id| [command, id];
        refused(
            &sandbox,
            &with("exec-banana-pencil-owner-cube-social-zone"),
            2,
            "invalid_arguments",
            "mistyped",
        );
        refused(
            &sandbox,
            &with("exec-banana-pencl-owner-cube-social-zoo"),
            2,
            "invalid_arguments",
            "pencl",
        );
        refused(&sandbox, &with("42"), 2, "invalid_arguments", "six words");
        refused(&sandbox, &with(&unknown), 3, "execution_not_found", &unknown);
    }
}

#[test]
fn bad_flags_and_values_are_usage_errors() {
    let sandbox = Sandbox::new();
    for (args, cause) in [
        (&["inbox", "--limt", "3"][..], "--limit"),
        (&["inbox", "--limit", "201"], "200"),
        (&["inbox", "--cursor", "x"], "next_cursor"),
        (&["recent", "--state", "done"], "completed"),
        (&["run", "--timeout", "10", "--", "true"], "90s"),
        (&["run", "--timeout", "0s", "--", "true"], "zero"),
        (&["run", "--label", "Big", "--", "true"], "lowercase"),
        (&["run", "--detach", "--wait", "--", "true"], "--wait"),
        (&["run"], "PROGRAM"),
        (&["run", "echo", "hi"], "`--` before the program"),
        (&["kill"], "`cancel`"),
        (&["cancel", "--all"], "tip: --children"),
        (&["delegate", "--harness", "claude"], "PROMPT"),
        (&["delegate", "--harness", "claude", "--access", "root", "task"], "read_only"),
        (&["dismiss", "--before", "yesterday"], "7d"),
        (&["await"], "ID"),
    ] {
        refused(&sandbox, args, 2, "invalid_arguments", cause);
    }
    refused(&sandbox, &[], 2, "missing_command", "--help");
    refused(&sandbox, &["--json"], 2, "missing_command", "--help");
    refused(
        &sandbox,
        &["run", "--adapter", "x", "--", "true"],
        2,
        "adapter_unknown",
        "generic-process",
    );
    refused(&sandbox, &["delegate", "--harness", "x", "task"], 2, "harness_unknown", "claude");

    let labels: Vec<_> = (0..17).map(|n| format!("--label=l{n}")).collect();
    let with = |count: usize| {
        [vec!["run"], labels[..count].iter().map(String::as_str).collect(), vec!["--", "true"]]
            .concat()
    };
    refused(&sandbox, &with(17), 2, "too_many_labels", "16");
    sandbox.ok(with(16));

    let content = sandbox.run(["await", "--content"]);
    assert!(content.exits(2).stdout.is_empty() && content.stderr.contains("ID"));
}

#[test]
fn a_missing_program_or_directory_is_refused_before_anything_is_recorded() {
    let sandbox = Sandbox::new();
    sandbox.write("project/plain", "");
    refused(&sandbox, &["run", "--", "no-such-program"], 6, "program_not_found", "PATH");
    refused(&sandbox, &["run", "--", "./absent"], 6, "program_not_found", "does not exist");
    refused(&sandbox, &["run", "--", "./plain"], 6, "program_not_found", "not an executable");
    refused(&sandbox, &["run", "--", ""], 6, "program_not_found", "PATH");
    refused(&sandbox, &["run", "--cwd", "absent", "--", "true"], 2, "cwd_missing", "absent");
    refused(
        &sandbox,
        &["run", "--cwd", "plain", "--", "true"],
        2,
        "cwd_missing",
        "not a directory",
    );
    let pathless = sandbox
        .agentctl(["delegate", "--harness", "claude", "task"])
        .env("PATH", sandbox.path("bin"));
    assert!(
        pathless.run().error(6, "program_not_found")["message"]
            .as_str()
            .unwrap()
            .contains("adapters.claude")
    );
}

#[test]
fn an_unreadable_or_oversized_prompt_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.claude("wc -c < \"$TURN/prompt\" | tr -d ' '", "");
    let from = |file| ["delegate", "--harness", "claude", "--prompt-file", file];
    sandbox.write("project/blank", " \n");
    sandbox.write("project/binary", b"\x80\x81");
    refused(&sandbox, &from("absent"), 2, "prompt_unreadable", "absent");
    refused(&sandbox, &from("."), 2, "prompt_unreadable", "directory");
    refused(&sandbox, &from("binary"), 2, "prompt_unreadable", "UTF-8");
    refused(&sandbox, &from("blank"), 2, "prompt_empty", "empty");
    refused(&sandbox, &from("/dev/zero"), 2, "prompt_too_large", "8 MiB");

    sandbox.write("project/full", "x".repeat(8 << 20));
    assert_eq!(sandbox.ok(from("full"))["outcome"]["content"]["text"], (8 << 20).to_string());
}

#[test]
fn a_request_too_large_for_a_record_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.claude("echo hi", "");
    // Small on the command line, and six times the size once escaped.
    let argument = "\u{1}".repeat(90_000);
    let args = ["delegate", "--harness", "claude", "task", "--", &argument, &argument];
    refused(&sandbox, &args, 2, "record_too_large", "1 MiB");
}

#[test]
fn a_bad_config_stops_launches_but_not_collection() {
    let sandbox = Sandbox::new();
    let launch = |flag, value| ["run", flag, value, "--", "true"];
    sandbox.write("project/broken.json", "{\n\"profiles\": nope");
    refused(&sandbox, &launch("--config", "absent.json"), 2, "config_unreadable", "absent.json");
    refused(&sandbox, &launch("--config", "/dev/zero"), 2, "config_unreadable", "1 MiB");
    refused(&sandbox, &launch("--config", "broken.json"), 2, "config_invalid", "line 2");
    refused(&sandbox, &launch("--profile", "absent"), 2, "profile_unknown", "absent");

    let id = sandbox.launch("echo fine");
    assert_eq!(
        sandbox.run(["await", &id, "--content", "--config", "broken.json"]).success().text(),
        "fine\n"
    );
}

/// Every kind of command refuses the journal in the same way.
#[track_caller]
fn journal_refused(sandbox: &Sandbox, code: i32, diagnostic_code: &str, cause: &str) {
    let id = sandbox.run(["id", "generate", "exec"]).id();
    for args in
        [&["inbox"][..], &["run", "--", "true"], &["await", &id], &["cancel", &id], &["reconcile"]]
    {
        refused(sandbox, args, code, diagnostic_code, cause);
        refused(sandbox, args, code, diagnostic_code, "journal.redb");
    }
}

#[test]
fn a_path_that_is_not_a_journal_is_left_alone() {
    let sandbox = Sandbox::new();
    let journal = sandbox.journal_path();
    fs::create_dir_all(&journal).unwrap();
    journal_refused(&sandbox, 2, "journal_not_a_file", "regular file");
    fs::remove_dir(&journal).unwrap();

    fs::write(&journal, "").unwrap();
    journal_refused(&sandbox, 70, "journal_empty", "empty");
    for notes in ["x".into(), "my notes\n".repeat(9000)] {
        fs::write(&journal, notes).unwrap();
        journal_refused(&sandbox, 2, "journal_foreign", "not an agentctl journal");
    }

    // A bbolt file opens with a page header, then its magic number, version and page size.
    let mut bbolt = vec![0; 4 * 4096];
    bbolt[8] = 4;
    bbolt[16..28].copy_from_slice(&[0xED, 0xDA, 0x0C, 0xED, 2, 0, 0, 0, 0, 0x10, 0, 0]);
    fs::write(&journal, bbolt).unwrap();
    journal_refused(&sandbox, 2, "journal_bbolt", "Go tool");

    fs::remove_file(&journal).unwrap();
    drop(redb::Database::create(&journal).unwrap());
    journal_refused(&sandbox, 2, "journal_foreign", "not an agentctl journal");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.journal().create().unwrap();
    sandbox.journal().write(|change| change.put(&Format { version: 3 })).unwrap();
    journal_refused(&sandbox, 2, "journal_format_newer", "version 3");
}
