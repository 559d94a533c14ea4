//! Help, suggestions, completions and man pages.

use crate::support::Sandbox;

#[test]
fn help_ends_with_examples_however_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let ways: [(&[&str], &str); 4] = [
        (&["--help"], "agentctl inbox"),
        (&["await", "-h"], "agentctl await --children"),
        (&["help", "run"], "agentctl run --content -- cargo test"),
        (&["data", "export", "--help"], "agentctl data export --to backup.jsonl"),
    ];
    for (args, example) in ways {
        let help = sandbox.run(args).success().text();
        assert!(help.split_once("\nExamples:\n").unwrap().1.contains(example), "{help}");
    }
}

#[test]
fn help_starts_with_what_is_needed_most() {
    let sandbox = Sandbox::new();
    let in_order = |args: &[&str], parts: &[&str]| {
        let help = sandbox.run(args).success().text();
        let places = parts.iter().map(|part| help.find(part).expect(&help));
        assert!(places.is_sorted(), "{help}");
    };
    in_order(&["--help"], &["Every day:\n  run ", "\n  apply ", "Plumbing:\n  hook ", "--json"]);
    let own_first = ["--cwd", "--detach", "--worktree", "--journal ", "--native-session-id"];
    in_order(&["run", "--help"], &own_first);
    in_order(&["--json", "help", "run"], &own_first);
    for args in [&["-h"][..], &["run", "-h"], &["data", "export", "-h"]] {
        let help = sandbox.run(args).success().text();
        assert!(help.contains("--journal ") && !help.contains("<sha256:HEX>"), "{help}");
    }
}

#[test]
fn no_hidden_command_is_suggested() {
    let sandbox = Sandbox::new();
    for (slip, hidden) in [("own", "'__owner'"), ("remote", "'__remote'"), ("versio", "'version'")]
    {
        let error = sandbox.run([slip]).error(2, "invalid_arguments");
        assert!(!error["message"].as_str().unwrap().contains(hidden), "{error}");
    }
}

#[test]
fn only_a_flag_that_the_help_shows_is_suggested() {
    let sandbox = Sandbox::new();
    for (slip, meant) in [
        ("--detac", Some("--detach")),
        ("--backgroun", Some("--detach")),
        ("--idempotency-ke", Some("--request-key")),
        ("--no-timeou", None),
    ] {
        let error = sandbox.run(["run", slip, "--", "true"]).error(2, "invalid_arguments");
        let tip = error["message"].as_str().unwrap().split_once("a similar argument exists: '");
        assert_eq!(tip.and_then(|(_, rest)| rest.split('\'').next()), meant, "{error}");
    }
}

#[test]
fn a_mistyped_command_or_flag_names_the_right_one() {
    let sandbox = Sandbox::new();
    let slips: [(&[&str], &str); 3] = [
        (&["inbx"], "'inbox'"),
        (&["data", "verfy"], "'verify'"),
        (&["inbox", "--mien"], "'--mine'"),
    ];
    for (args, meant) in slips {
        let error = sandbox.run(args).error(2, "invalid_arguments");
        assert!(error["message"].as_str().unwrap().contains(meant), "{error}");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags_and_hide_the_internal_ones() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = sandbox.run(["completions", shell]).success().text();
        for word in ["delegate", "salvage", "require-collected", "journal-busy-budget"] {
            assert!(script.contains(word), "{shell}: {word}");
        }
        assert!(!script.contains("__owner"), "{shell}");
    }
}

#[test]
fn every_command_has_a_man_page_with_its_examples() {
    let sandbox = Sandbox::new();
    let written = sandbox.ok(["man", "--to", "man 1"]);
    let files = written["files"].as_array().unwrap();
    for name in ["agentctl.1", "agentctl-await.1", "agentctl-data-export.1"] {
        assert!(files.iter().any(|file| file == name), "{written}");
    }
    for file in files {
        let page = sandbox.read(&format!("project/man 1/{}", file.as_str().unwrap()));
        assert!(page.split_once(".SH EXAMPLES").unwrap().1.contains("\nagentctl "), "{page}");
    }
    let printed = sandbox.run(["man", "data", "export"]).success().text();
    assert_eq!(printed, sandbox.read("project/man 1/agentctl-data-export.1"));
    sandbox.run(["man", "nonsense"]).error(2, "command_unknown");
}
