//! What the brief result of a command leaves out, and what it adds.

use std::time::UNIX_EPOCH;

use crate::support::{Sandbox, quoted, wait_for};

/// The first reply about a script.
fn result_of(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run(["run", "--output", "brief", "--name", "n", "--", "sh", "-c", script]).text()
}

/// What follows the output of a command that has printed "passed".
fn note_on(sandbox: &Sandbox, id: &str) -> String {
    // On a busy machine, the look at the files may run out of time, and then says so.
    wait_for("the files are looked at in time", || {
        let reply = sandbox.run(["result", id, "--output", "brief"]).success().text();
        let (_, note) = reply.split_once("\npassed\n").expect(&reply);
        (!note.contains("no time")).then(|| note.to_owned())
    })
}

#[test]
fn a_progress_bar_leaves_its_last_frame_on_either_stream() {
    let sandbox = Sandbox::new();
    let bar = r"seq 10000 | sed 's/.*/got & of 10000/' | tr '\n' '\r'; echo";
    let reply = result_of(&sandbox, &format!("echo start; {bar}; ({bar}; echo why) >&2; exit 1"));
    assert_eq!(quoted(&reply), "start\ngot 10000 of 10000\ngot 10000 of 10000\nwhy\n");
    for flags in [&[][..], &["--offset", "0"], &["--tail", "2"]] {
        let logs = sandbox.run(["logs", "name:n", "--output", "brief"].iter().chain(flags));
        assert_eq!(quoted(&logs.success().text()), "start\ngot 10000 of 10000\n");
    }
    assert!(sandbox.run(["logs", "name:n", "--content"]).text().contains("\rgot 2 of 10000\r"));
}

#[test]
fn a_carriage_return_hides_nothing_in_an_answer_or_a_patch() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let turn = r#"printf 'hidden words\rshown in their place\n' > notes
        printf '%s\n' '{"type":"result","result":"hidden words\rshown in their place"}'"#;
    sandbox.script("claude", turn);
    let delegate = ["delegate", "--harness", "claude", "--name", "n", "--worktree", "task"];
    for command in [&delegate[..], &["diff", "name:n"]] {
        let reply = sandbox.run(["--output", "brief"].iter().chain(command)).success().text();
        assert!(reply.contains("hidden words\nshown in their place"), "{reply}");
    }
}

#[test]
fn a_success_shows_the_end_of_stderr() {
    let sandbox = Sandbox::new();
    let reply = result_of(&sandbox, "echo out; echo 'warning: deprecated' >&2");
    assert!(reply.ends_with("\nout\n[agentctl] stderr:\nwarning: deprecated\n"), "{reply}");
    let reply = result_of(&sandbox, "seq 50000 >&2");
    assert!(reply.ends_with("\n49999\n50000\n") && reply.len() < 1800, "{reply}");
}

#[test]
fn the_first_errors_of_a_middle_that_is_left_out_are_shown() {
    let sandbox = Sandbox::new();
    let log = r"seq 20000; seq 9 | sed 's/.*/error: cause &/'; seq 20000";
    for script in [format!("{log}; exit 1"), format!("({log}) >&2; exit 1")] {
        let reply = result_of(&sandbox, &script);
        let (_, after_gap) = reply.split_once(" bytes are left out here").expect(&reply);
        assert!(after_gap.contains("like errors:\nerror: cause 1\nerror: cause 2\n"), "{reply}");
        assert!(!reply.contains("cause 6") && reply.ends_with("\n20000\n"), "{reply}");
    }
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn a_long_run_of_passes_is_only_in_the_log() {
    let sandbox = Sandbox::new();
    let passes = |range| format!("seq {range} | sed 's/.*/test case_& ... ok/'");
    let script = format!("{}; echo 'test odd ... FAILED'; {}", passes("1 100"), passes("101 102"));
    let reply = result_of(&sandbox, &script);
    let expected = "test case_1 ... ok\n[agentctl] 98 more such lines are only in the log\n\
        test case_100 ... ok\ntest odd ... FAILED\ntest case_101 ... ok\ntest case_102 ... ok\n";
    assert_eq!(reply.split_once('\n').unwrap().1, expected);
    assert!(sandbox.run(["logs", "name:n", "--output", "brief"]).text().contains("case_50 "));
}

#[test]
fn a_result_names_the_files_that_have_changed_since_its_command_started() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.shell("echo early > uncommitted; git config core.fsmonitor 'touch ~/ran; false'");
    let id = sandbox.launch("gate end; echo passed");
    let started = sandbox.wait_for_state(&id, "running")["started_at"].clone();
    sandbox.open("end");
    sandbox.wait_for_end(&id);
    let note = || note_on(&sandbox, &id);
    assert_eq!(note(), "", "it started at {started}");

    sandbox.shell("echo ignored > build.log; echo edit >> notes");
    assert_eq!(note(), "[agentctl] 1 file has changed since it started: notes\n");
    sandbox.shell("rm src/old; touch -t 200001010000 a b");
    let note = note();
    assert!(note.starts_with("[agentctl] 4 files have changed since it started: "), "{note}");
    assert!(note.matches(", ").count() == 3 && note.ends_with(", …\n"), "{note}");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_file_whose_removal_was_committed_has_changed_too() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.ok(["run", "--name", "n", "--", "true"]);
    // The clock of a file system may be some milliseconds behind.
    wait_for("the removal is named", || {
        sandbox.shell("git rm -q notes && git commit -qm Remove; touch tick; rm tick");
        let reply = sandbox.run(["result", "name:n", "--output", "brief"]).success().text();
        reply.ends_with("1 file has changed since it started: notes\n").then_some(())
    });
}

#[test]
fn the_removal_of_an_untracked_file_is_noticed_unless_the_command_did_it() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.shell("touch src/draft");
    let id = sandbox.launch("gate end; touch scratch; rm scratch; echo passed");
    sandbox.wait_for_state(&id, "running");
    sandbox.open("end");
    sandbox.wait_for_end(&id);
    assert_eq!(note_on(&sandbox, &id), "");
    // The clock of a file system may be some milliseconds behind.
    wait_for("the removal is noticed", || {
        sandbox.shell("touch src/draft; rm src/draft");
        let expected =
            "[agentctl] a file in ./src, perhaps an ignored one, has gone since it ended\n";
        (note_on(&sandbox, &id) == expected).then_some(())
    });
}

#[test]
fn a_change_in_a_submodule_is_named_and_runs_none_of_its_programs() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.shell(
        "git clone -q . ~/library && git -c protocol.file.allow=always submodule add -q ~/library lib
         git commit -qm Library && git -C lib config core.fsmonitor 'touch ~/ran; false'",
    );
    sandbox.ok(["run", "--name", "n", "--", "true"]);
    wait_for("the edit is named", || {
        sandbox.shell("echo edit >> lib/notes");
        let reply = sandbox.run(["result", "name:n", "--output", "brief"]).success().text();
        reply.ends_with("1 file has changed since it started: lib/notes\n").then_some(())
    });
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn each_result_of_a_reply_is_compared_with_its_own_start() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    let early = sandbox.launch("echo early");
    sandbox.wait_for_end(&early);
    sandbox.shell("git rm -q notes && git commit -qm Remove");
    // The reflog counts in whole seconds, so only a later second tells the two starts apart.
    let second = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let removed_in = second();
    wait_for("the second of the removal is over", || (second() > removed_in).then_some(()));
    // A missing file is dated by its directory. This makes that date clearly later than the start.
    sandbox.shell("touch tick; rm tick");
    let late = sandbox.launch("echo late");
    sandbox.wait_for_end(&late);
    let reply = wait_for("the files are looked at in time", || {
        let reply = sandbox.run(["await", &late, &early, "--output", "brief"]).success().text();
        (!reply.contains("no time")).then_some(reply)
    });
    assert!(
        reply.contains("\nearly\n[agentctl] 1 file has changed since it started: notes\n"),
        "{reply}"
    );
    assert_eq!(reply.matches("since it started").count(), 1, "{reply}");
}

#[test]
fn only_lines_that_report_a_success_are_folded() {
    let sandbox = Sandbox::new();
    let steps = result_of(&sandbox, "seq 30 | sed 's/.*/   Compiling c& v1.0.0/'");
    assert!(steps.contains("c30 v1") && !steps.contains("c9 v1"), "{steps}");
    for line in
        ["Checking host9 ... UNREACHABLE", "Compiling a v1 failed", "npm http fetch GET 404 a"]
    {
        let ok = "seq 15 | sed 's/.*/   Compiling c& v1.0.0/'";
        let reply = result_of(&sandbox, &format!("{ok}; echo '{line}'; {ok}"));
        assert!(reply.contains(line), "{reply}");
    }
}

#[test]
fn a_git_that_hangs_does_not_hold_up_the_result() {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.script("git", "gate never");
    let reply = result_of(&sandbox, "echo passed");
    assert!(reply.contains("\npassed\n[agentctl] there was no time to see whether"), "{reply}");
}

#[test]
fn a_line_for_a_shell_gets_the_advice_to_use_one() {
    let sandbox = Sandbox::new();
    for (argv, advice) in [
        (&["MODE=fast", "true"][..], "Put env before it"),
        (&["PATH=/bin", "true"], "Put env before it"),
        (&["true && false"], "sh -c"),
        (&["echo a/b"], "sh -c"),
        (&["cd", "src"], "sh -c"),
        (&["no such program"], "install it"),
    ] {
        let refused = sandbox.run(["run", "--"].iter().chain(argv)).error(6, "program_not_found");
        assert!(refused["message"].as_str().unwrap().contains(advice), "{refused}");
    }
    let ran = sandbox.run(["run", "--", "echo", "a", "&&", "b"]);
    assert_eq!(ran.success().warnings(), ["shell_syntax_in_arguments"]);
}
