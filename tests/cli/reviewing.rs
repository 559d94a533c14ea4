//! Reviewing a fan-out on a terminal: the keys of `watch`, and the rows of `tree`.

use crate::support::Sandbox;

/// Each turn runs its prompt as a script.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.repository();
    sandbox.claude(r#"sh "$TURN/prompt""#, r#"sh "$TURN/prompt""#);
    sandbox
}

#[track_caller]
fn finish(sandbox: &Sandbox, name: &str, flags: &[&str], script: &str) -> String {
    let words = ["delegate", "--detach", "--harness=claude", "--worktree", "--name", name, script];
    let id = sandbox.run([&words, flags].concat()).id();
    sandbox.wait_for_end(&id);
    id
}

#[test]
fn changes_stay_in_watch_after_their_result_is_read_and_their_diff_is_a_key_away() {
    let sandbox = project();
    finish(&sandbox, "fix", &[], r"printf 'second\033[2J\n' >> notes; echo Done.");
    let terminal = sandbox.terminal(80, 30, &["watch"]);
    terminal.sees("project  1 file, unverified  unread");
    let screen = terminal.sees("1 file changed in the worktree of project");
    assert!(screen.contains("a apply") && screen.contains("q quit"), "{screen}");
    terminal.press("\r");
    terminal.sees("Collected fix");
    terminal.press("q");
    terminal.sees("✓ 1 to review");
    terminal.sees("Changes to review");
    terminal.press("d");
    terminal.sees("Its changes are pending");
    terminal.press("v");
    assert!(terminal.sees(r"+second\u{1b}[2J").contains(" notes | 1 +"));
}

#[test]
fn watch_lends_the_terminal_to_the_agent_and_takes_it_back() {
    let sandbox = project();
    finish(&sandbox, "fix", &[], "echo more >> notes; echo Done.");
    sandbox.script("claude", r#"echo "Say something"; read -r said; echo "$said" > said"#);
    let terminal = sandbox.terminal(80, 24, &["watch"]);
    terminal.sees("o open");
    terminal.sees("1 of 1");
    terminal.press("o");
    terminal.sees("Say something");
    assert!(terminal.is_ordinary());
    terminal.press("quax\r");
    assert!(terminal.sees("Back from fix").contains("1 file, unverified"));
    terminal.press("v");
    terminal.sees("+quax");

    terminal.press("qo");
    terminal.sees("Say something");
    crate::support::wait_until("it is lent again", || terminal.is_ordinary());
    terminal.press("\r");
    terminal.sees("Back from fix");
    terminal.press("q");
    terminal.sees("[exit 0]");
    assert!(terminal.is_ordinary());
}

#[test]
fn tree_has_one_line_for_each_and_names_the_repository() {
    let sandbox = project();
    let flags = ["--pool=agents", "--max-parallel=3", "--retries=2"];
    let ids =
        ["one", "two"].map(|name| finish(&sandbox, name, &flags, "echo more >> notes; echo Done."));
    for columns in [80, 100, 200] {
        let terminal = sandbox.terminal(columns, 20, &["tree"]);
        let screen = terminal.sees("[exit 0]");
        let rows = Vec::from_iter(screen.lines().skip(2).take_while(|row| *row != "[exit 0]"));
        assert_eq!(rows.len(), 2, "{screen}");
        for (row, id) in rows.iter().zip(&ids) {
            assert!(row.contains("project  1 file"), "{screen}");
            let shown = row.split(' ').find(|word| word.starts_with("exec-")).unwrap();
            assert_eq!(sandbox.ok(["status", shown])["id"], *id);
            assert_eq!(shown == id, columns == 200, "{screen}");
        }
    }
    assert!(sandbox.screen(200, &["recent"]).contains("  project  "));
}

#[test]
fn a_failed_turn_is_not_shown_as_failed_once_a_later_one_has_completed() {
    let sandbox = project();
    let first = finish(&sandbox, "fix", &[], "echo more >> notes; exit 1");
    let next = |id: &str, script| {
        let next = sandbox.run(["continue", "--detach", id, script]).id();
        sandbox.wait_for_end(&next);
        next
    };
    let second = next(&first, "exit 1");
    assert_eq!(sandbox.screen(120, &["tree"]).matches("✗").count(), 3);

    let third = next(&second, "echo Done.");
    for command in ["tree", "inbox", "recent"] {
        let screen = sandbox.screen(120, &[command]);
        assert_eq!(screen.matches("continued").count(), 2, "{screen}");
        assert!(!screen.contains("failed") && !screen.contains('✗'), "{screen}");
    }
    assert!(!sandbox.terminal(80, 24, &["watch"]).sees("continued: fix").contains('✗'));
    let status = sandbox.ok(["status", &first]);
    assert_eq!(status["state"], "failed");
    assert_eq!(status["recovered_by"], third);
}

#[test]
fn watch_applies_and_discards_after_asking_and_shows_why_it_could_not() {
    let sandbox = project();
    for name in ["good", "clashing"] {
        finish(&sandbox, name, &[], &format!("echo {name} > notes; echo Done."));
    }
    let terminal = sandbox.terminal(100, 30, &["watch"]);
    terminal.sees("It changes the same files as clashing");
    terminal.press("a");
    terminal.sees("Apply good to project?");
    terminal.press("n");
    terminal.sees("1 of 2");
    assert_eq!(sandbox.read("project/notes"), "first\n");

    terminal.press("v");
    terminal.sees("+good");
    terminal.press("ac");
    terminal.sees("Applied good");
    assert_eq!(sandbox.shell("git show HEAD:notes; git status --short"), "good\n");
    terminal.sees("1 to review");
    terminal.press("ay");
    terminal.sees("its changes conflict with later commits in notes");
    terminal.sees("r have the agent rebase");
    sandbox.script("resumed-turn", "echo another > file; echo Done.");
    terminal.press("r");
    terminal.sees("The agent is rebasing clashing");
    terminal.sees("2 files, unverified");
    assert!(sandbox.turns()[2].prompt.contains("rebase them on main"));
    terminal.press("x");
    terminal.sees("Discard the changes of clashing?");
    terminal.press("y");
    terminal.sees("Discarded clashing");
    terminal.sees("Nothing needs you");
    terminal.press("m");
    terminal.sees("Get the worktree back");
    assert_eq!(sandbox.shell("cat notes; git branch"), "good\n* main\n");
}

#[test]
fn the_verdict_of_a_check_is_in_the_list_and_its_output_is_a_key_away() {
    let sandbox = project();
    let check = ["--verify", "seq 100; ! grep -h broken notes"];
    finish(&sandbox, "bad", &check, "echo broken thing >> notes; echo All tests pass.");
    finish(&sandbox, "good", &check, "echo fine > other; echo All tests pass.");
    let changes = &sandbox.ok(["inbox"])["changes"];
    assert_eq!([&changes[0]["verified"], &changes[1]["verified"]], [false, true]);
    let why = sandbox.run_argv(&changes[0]["next_actions"][0]["argv"]);
    assert!(why.success().text().contains("broken thing"));

    let terminal = sandbox.terminal(80, 24, &["watch"]);
    terminal.sees("1 file, check failed");
    terminal.sees("1 file, verified");
    terminal.press("t");
    terminal.sees("of 102  bad");
    terminal.sees("  100\n  broken thing");
    terminal.press("ay");
    terminal.sees("Refused: bad");
    assert_eq!(sandbox.read("project/notes"), "first\n");
}
