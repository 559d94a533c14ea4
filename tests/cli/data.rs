//! The commands that count, prove, copy and repair a whole journal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Table;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use serde_json::json;

use crate::support::{Sandbox, check, column};

/// Work that has ended, uncollected, and whose owner has exited.
fn ended(sandbox: &Sandbox, parent: Option<&str>, script: &str) -> String {
    let script = format!(r#"gate "$AGENTCTL_EXECUTION_ID"; {script}"#);
    let id = parent.map_or_else(|| sandbox.launch(&script), |of| sandbox.launch_under(of, &script));
    let owner_exit = sandbox.owner_exit(&id);
    sandbox.open(&id);
    owner_exit();
    id
}

#[test]
fn looking_at_a_journal_changes_nothing_whether_or_not_it_exists() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok(["data", "inventory"])["exists"], false);
    assert_eq!(sandbox.ok(["data", "verify"])["exists"], false);
    assert_eq!(sandbox.ok(["data", "compact"])["bytes_after"], 0);
    sandbox.run(["data", "export"]).success();
    sandbox.run(["data", "salvage", "--to", "new"]).error(3, "journal_missing");
    assert!(sandbox.state().is_empty());

    let (first, _) = (ended(&sandbox, None, "echo four"), ended(&sandbox, None, "true"));
    let first = sandbox.ok(["result", &first]);
    let before = sandbox.state();
    let inventory = sandbox.ok(["data", "inventory"]);
    assert_eq!((&inventory["executions"], &inventory["open"]), (&json!(2), &json!(1)));
    assert_eq!((&inventory["log_files"], &inventory["log_bytes"]), (&json!(1), &json!(5)));
    assert_eq!(inventory["oldest_created_at"], first["created_at"]);
    assert_eq!(inventory["host_id"], first["origin_host_id"]);
    assert_eq!(sandbox.ok(["data", "verify"])["executions"], 2);
    sandbox.run(["data", "export"]).success();
    sandbox.ok(["data", "salvage", "--to", "new"]);
    assert!(sandbox.state() == before);
}

#[test]
fn a_slow_command_shows_its_progress_on_a_terminal_and_wipes_it_except_in_json() {
    let sandbox = Sandbox::new();
    ended(&sandbox, None, "true");
    let export = sandbox.run(["data", "export"]).stdout;
    let imports = ["text", "json"].map(|format| {
        let path = sandbox.path("project").join(format);
        mkfifo(&path, Mode::S_IRWXU).unwrap();
        let journal = format!("imported-{format}/journal");
        let args = ["--output", format, "--journal", &journal, "data", "import", format];
        let terminal = sandbox.terminal(80, 40, &args);
        (terminal, File::options().write(true).open(path).unwrap())
    });
    imports[0].0.sees("copying");
    // Long enough for the second command to have drawn its line, if it were going to.
    std::thread::sleep(Duration::from_millis(600));
    assert_eq!(imports[1].0.output(), "");
    for (terminal, mut pipe) in imports {
        pipe.write_all(&export).unwrap();
        drop(pipe);
        assert!(!terminal.sees("[exit 0]").contains("copying"));
    }
}

#[test]
fn an_export_becomes_a_journal_that_answers_alike() {
    let sandbox = Sandbox::new();
    let parent = ended(&sandbox, None, "true");
    let child = ended(&sandbox, Some(&parent), r"printf '\377\000bytes'");
    let exported = sandbox.run(["data", "export"]);
    for line in exported.success().text().lines() {
        check("export-line", &serde_json::from_str(line).unwrap());
    }
    assert_eq!(sandbox.ok(["data", "export", "--to", "backup"])["executions"], 2);
    let backup = sandbox.path("project/backup");
    assert_eq!(fs::read(&backup).unwrap(), exported.stdout);
    assert_eq!(fs::metadata(&backup).unwrap().permissions().mode() & 0o777, 0o600);

    sandbox.ok(["--journal", "from/file", "data", "import", "backup"]);
    let piped = sandbox.agentctl(["--journal", "from/stdin", "data", "import", "-"]);
    // As a Windows shell would have saved it.
    let resaved = format!("\u{feff}{}", exported.text().replace('\n', "\r\n"));
    piped.stdin(Vec::from_iter(resaved.encode_utf16().flat_map(u16::to_le_bytes))).run().success();
    for copy in ["from/file", "from/stdin"] {
        assert_eq!(
            sandbox.ok(["--journal", copy, "status", &child]),
            sandbox.ok(["status", &child])
        );
        assert_eq!(sandbox.ok(["--journal", copy, "children", "--execution", &parent])["count"], 1);
        assert_eq!(
            sandbox.run(["--journal", copy, "await", &child, "--content"]).stdout,
            b"\xff\0bytes"
        );
    }
}

#[test]
fn export_and_import_refuse_rather_than_lose_anything() {
    let sandbox = Sandbox::new();
    ended(&sandbox, None, "true");
    sandbox.ok(["data", "export", "--to", "backup"]);
    let (before, backup) = (sandbox.state(), sandbox.read("project/backup"));
    sandbox.run(["data", "import", "backup"]).error(8, "destination_exists");
    sandbox.run(["data", "export", "--to", "backup"]).error(8, "destination_exists");
    assert!(sandbox.state() == before && sandbox.read("project/backup") == backup);

    sandbox.write("project/cut", &backup[..backup.trim_end().rfind('\n').unwrap()]);
    let import = |file| sandbox.run(["--journal", "new", "data", "import", file]);
    assert!(
        import("cut").error(2, "export_invalid")["message"].as_str().unwrap().contains("cut short")
    );
    import("absent").error(2, "invalid_path");
    import(".").error(2, "invalid_path");
    assert_eq!(fs::read_dir(sandbox.path("project")).unwrap().count(), 2);

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let unread = sandbox.agentctl(["data", "export"]).stdout(closed).run();
    assert!(unread.exits(70).stderr.contains("incomplete"));
}

#[test]
fn work_that_runs_through_a_compaction_is_committed_to_the_new_file() {
    let sandbox = Sandbox::new();
    let id = sandbox.launch("gate end; echo done");
    sandbox.wait_for_state(&id, "running");
    let waiter = sandbox.agentctl(["await", &id, "--content"]).spawn();
    let old = File::open(sandbox.journal_path()).unwrap();
    sandbox.ok(["data", "compact"]);
    assert_eq!(std::os::unix::fs::MetadataExt::nlink(&old.metadata().unwrap()), 0);

    sandbox.open("end");
    assert_eq!(waiter.finish().success().text(), "done\n");
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
}

#[test]
fn a_damage_error_leads_step_by_step_to_a_sound_journal_with_the_work_still_open() {
    let sandbox = Sandbox::new();
    let parent = ended(&sandbox, None, "true");
    let child = ended(&sandbox, Some(&parent), "echo precious");
    let running = sandbox.launch("gate end; echo later");
    sandbox.wait_for_state(&running, "running");
    let key = child.parse::<ExecutionId>().unwrap().key();
    sandbox.journal().write(|change| change.put_body(Table::Executions, &key, b"{")).unwrap();
    let damaged = fs::read(sandbox.journal_path()).unwrap();

    let error = sandbox.run(["children", "--execution", &parent]).error(70, "journal_corrupt");
    let verdict = sandbox.run_argv(&error["next_actions"][0]["argv"]).error(70, "journal_corrupt");
    assert_eq!(verdict["details"]["problems"][0]["table"], "executions");
    sandbox.run(["data", "compact"]).error(70, "journal_corrupt");
    sandbox.run(["data", "export", "--to", "backup"]).error(70, "journal_corrupt");
    sandbox.run(["data", "cleanup", "--before", "0s", "--plan"]).error(70, "journal_corrupt");
    assert!(!sandbox.path("project/backup").exists());

    let salvaged = sandbox.run_argv(&verdict["next_actions"][0]["argv"]);
    assert_eq!(salvaged.warnings(), ["journal_damage_found"]);
    assert_eq!(salvaged.result()["unreadable"][0]["table"], "executions");
    assert_eq!(column(&salvaged.result()["repaired"], "execution_id"), [&*child]);
    for step in salvaged.json["next_actions"].as_array().unwrap() {
        sandbox.run_argv(&step["argv"]).success();
    }
    assert!(fs::read(sandbox.journal_path().with_added_extension("damaged")).unwrap() == damaged);
    assert_eq!(sandbox.ok(["children", "--execution", &parent])["count"], 1);
    assert_eq!(sandbox.run(["await", &child, "--content"]).success().text(), "precious\n");
    sandbox.open("end");
    assert_eq!(sandbox.run(["await", &running, "--content"]).success().text(), "later\n");
    assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
}

#[test]
fn a_journal_that_is_cut_short_anywhere_is_damage_or_answers_in_full() {
    let sandbox = Sandbox::new();
    let parent = ended(&sandbox, None, "true");
    ended(&sandbox, Some(&parent), "echo precious");
    sandbox.ok(["data", "compact"]);
    // The newest pages then lie at the end, beyond those that it takes to open the file.
    ended(&sandbox, Some(&parent), "echo later");
    let total = sandbox.ok(["inbox"])["total"].clone();
    let (bytes, mut refused) = (fs::read(sandbox.journal_path()).unwrap(), 0);

    for length in (4096..bytes.len()).step_by(4096).take(64) {
        fs::write(sandbox.path("project/cut"), &bytes[..length]).unwrap();
        let inbox = sandbox.run(["--journal", "cut", "inbox"]);
        if inbox.json["ok"] == true {
            let result = inbox.result();
            assert!(result["total"] == total || result["complete"] == false, "{inbox:?}");
        } else {
            let cause = inbox.json["error"]["details"]["diagnostic_code"].as_str().unwrap();
            assert!(cause.ends_with("_corrupt"), "{inbox:?}");
            refused += 1;
        }
    }
    assert!(refused > 0);
}

#[test]
fn an_export_that_nobody_reads_does_not_make_the_journal_grow() {
    let sandbox = Sandbox::new();
    // More than a pipe holds.
    ended(&sandbox, None, "yes | head -c 500000");
    let whole = sandbox.run(["data", "export"]).stdout;
    let (mut reader, writer) = std::io::pipe().unwrap();
    let export = sandbox.agentctl(["data", "export"]).stdout(writer).spawn();
    let mut received = vec![0];
    reader.read_exact(&mut received).unwrap();

    let (journal, length) =
        (sandbox.journal(), || sandbox.journal_path().metadata().unwrap().len());
    let before = length();
    for commit in 0..100 {
        let rewrite = journal.write(|it| it.put_body(Table::Meta, b"filler", &[commit; 100_000]));
        rewrite.unwrap();
    }
    assert!(length() < before + 5_000_000, "it grew from {before} to {}", length());

    reader.read_to_end(&mut received).unwrap();
    export.finish().success();
    assert!(received == whole);
}

#[test]
fn an_export_with_nowhere_to_buffer_warns_and_still_goes_through_a_pipe() {
    let sandbox = Sandbox::new();
    ended(&sandbox, None, "echo answer");
    let export = || sandbox.agentctl(["data", "export"]).env("TMPDIR", sandbox.path("absent"));
    let to_file = export().run();
    assert_eq!(to_file.success().stderr, "");

    let (reader, writer) = std::io::pipe().unwrap();
    let to_pipe = export().stdout(writer).spawn();
    assert_eq!(std::io::read_to_string(reader).unwrap(), to_file.text());
    assert!(to_pipe.finish().success().stderr.contains("cannot buffer the export"));
}
