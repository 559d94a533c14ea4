//! The work's check, tried on the merged files.

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::*;
use crate::support::{is_running, wait_for};

/// Runs a script as an agent's turn in a worktree, with a check, and waits for its end.
#[track_caller]
fn checked(sandbox: &Sandbox, name: &str, check: &str, script: &str) -> String {
    sandbox.claude(&format!("{script}; echo Done."), "false");
    let flags = ["--detach", "--worktree", "--harness", "claude", "--label", "night"];
    let id = sandbox
        .run([&["delegate", "Go.", "--name", name, "--verify", check], &flags[..]].concat())
        .id();
    sandbox.wait_for_end(&id);
    id
}

fn files_of(sandbox: &Sandbox, id: &str) -> String {
    let worktree = side_directory(sandbox, "worktrees").join(id);
    sandbox.shell(&format!("cd {}; find . -type f -exec cksum {{}} + | sort", worktree.display()))
}

#[test]
fn of_eight_tasks_the_good_are_applied_and_the_rest_are_named_with_their_next_step() {
    for flags in [&[][..], &["--commit"]] {
        let sandbox = listed();
        // Each caller names a file that must exist.
        let check = r#"for caller in *.calls; do [ ! -e "$caller" ] || ls "$(cat "$caller")" || exit; done"#;
        for (name, script) in [
            ("good-1", "echo one > one"),
            ("clash-1", &replace(9, "nine")),
            ("clash-2", &replace(9, "neun")),
            ("renames", "git mv src/old src/new"),
            ("calls", "echo src/old > new.calls"),
            ("bad", "echo missing > bad.calls"),
            ("good-2", &replace(1, "one")),
            ("good-3", "echo three > three; git add .; git commit -qm Three"),
        ] {
            checked(&sandbox, name, check, script);
        }
        let ran = sandbox.run([&["apply", "--label", "night"], flags].concat());
        let error = ran.error(8, "apply_conflict");
        let tasks = error["details"]["tasks"].as_array().unwrap();
        let refusal = |task: &Value| {
            let code = task["error"]["details"]["diagnostic_code"].as_str()?;
            let argv = task["error"]["next_actions"][0]["argv"].as_array()?;
            let id = argv.iter().position(|word| *word == task["id"])?;
            Some(format!("{} {code} {}", task["name"].as_str()?, argv[id - 1].as_str()?))
        };
        assert_eq!(
            Vec::from_iter(tasks.iter().filter_map(refusal)),
            [
                "clash-2 apply_conflict continue",
                "calls apply_unverified continue",
                "bad apply_unverified status"
            ]
        );
        assert_eq!(error["details"]["count"], 5);
        assert!(tasks[4]["error"]["details"]["check_output"].as_str().unwrap().contains("src/old"));
        assert_eq!(sandbox.shell("ls . src | xargs"), ".: list notes one src three src: new\n");
        assert_eq!(sandbox.shell("sed -n '1p;9p' list"), "one\nnine\n");
        let commits = if flags.is_empty() { "2\n" } else { "7\n" };
        assert_eq!(sandbox.shell("git rev-list --count HEAD"), commits);

        let rest = sandbox.ok(["discard", "--label", "night"]);
        assert_eq!(column(&rest["tasks"], "name"), ["clash-2", "calls", "bad"]);
        assert_nothing_is_left(&sandbox);
    }
}

#[test]
fn the_check_sees_the_users_files_and_the_worktrees_ignored_ones_at_the_worktrees_path() {
    let sandbox = listed();
    sandbox.shell("echo modules/ >> .gitignore; git commit -qam Ignore");
    // An installed package names the worktree's path, as an editable install does.
    let install = r#"mkdir modules; ln -s "$PWD/notes" modules/own; echo key > env.log"#;
    let check =
        "cat modules/own env.log added untracked > ~/seen 2> /dev/null; ls list >> ~/seen; true";
    let id = checked(&sandbox, "installs", check, &format!("{install}; echo new > added"));
    sandbox.shell("echo unstaged > notes; echo mine > untracked; rm list");
    assert_eq!(sandbox.ok(["apply", &id])["tasks"][0]["check"], check);
    assert_eq!(sandbox.read("seen"), "unstaged\nkey\nnew\nmine\n");
}

#[test]
fn a_check_that_fails_floods_or_hangs_harms_neither_the_work_nor_the_checkout() {
    let sandbox = listed();
    sandbox.shell("echo modules/ >> .gitignore; git commit -qam Ignore");
    sandbox.write("check", "true");
    let id =
        checked(&sandbox, "work", ". ~/check", &format!("{EDIT}; mkdir modules; touch modules/a"));
    let before = [fingerprint(&sandbox), files_of(&sandbox, &id)];
    for (check, timeout, said) in [
        ("rm added; echo ruined > list; seq 200000; false", "30m", "199999\n200000\n"),
        ("yes", "1s", "y\ny\n"),
        ("cat /dev/zero", "30m", ""),
        ("gate never", "1s", ""),
    ] {
        sandbox.write("check", check);
        let refused =
            sandbox.run(["apply", &id, "--timeout", timeout]).error(8, "apply_unverified");
        assert!(refused["details"]["check_output"].as_str().unwrap().ends_with(said), "{refused}");
        assert_eq!([fingerprint(&sandbox), files_of(&sandbox, &id)], before, "{check}");
    }
    assert_eq!(sandbox.ok(["apply", &id, "--force"])["tasks"][0]["check"], Value::Null);
    assert_eq!(sandbox.read("project/added"), "new\n");
}

#[test]
fn an_apply_that_is_stopped_during_its_check_gives_the_worktree_back() {
    let sandbox = listed();
    sandbox.shell("echo modules/ >> .gitignore; git commit -qam Ignore");
    sandbox.write("check", "true");
    let id =
        checked(&sandbox, "work", ". ~/check", &format!("{EDIT}; mkdir modules; touch modules/a"));
    sandbox.write("check", "rm added; gate never & echo $! > ~/pid; touch ~/checking; wait");
    sandbox.shell("echo mine > notes");
    let patch = sandbox.run(["diff", &id]).success().text();
    let before = [fingerprint(&sandbox), files_of(&sandbox, &id)];
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let applying = sandbox.agentctl(["apply", &id]).spawn();
        wait_for("the check runs", || std::fs::remove_file(sandbox.path("checking")).ok());
        assert_eq!(sandbox.run(["diff", &id]).success().text(), patch);
        applying.signal(signal);
        assert_ne!(applying.finish().code, 0);
        let check = Pid::from_raw(sandbox.read("pid").trim().parse().unwrap());
        wait_for("the check has ended", || (!is_running(check)).then_some(()));
        let parked = side_directory(&sandbox, "worktrees").join(format!("{id}.parked"));
        wait_for("the worktree is back", || (!parked.exists()).then_some(()));
        assert_eq!([fingerprint(&sandbox), files_of(&sandbox, &id)], before);
    }
}

#[test]
fn what_the_user_does_while_the_check_runs_is_not_overwritten() {
    let sandbox = listed();
    sandbox.write("check", "true");
    let id = checked(&sandbox, "work", ". ~/check", EDIT);
    for meanwhile in [replace(1, "saved"), "git commit -qam Meanwhile".into()] {
        sandbox.write("check", format!("cd ~/project; {meanwhile}"));
        sandbox.run(["apply", &id]).error(8, "checkout_busy");
        assert_eq!(
            sandbox.shell("sed -n '1p;9p' list; ls -A | xargs"),
            "saved\n9\n.git .gitignore list notes src\n"
        );
    }
}

#[test]
fn to_git_in_the_check_the_checkouts_later_commits_are_committed() {
    let sandbox = listed();
    sandbox.write("check", "true");
    let id =
        checked(&sandbox, "work", ". ~/check", "echo new > added; git add .; git commit -qm A");
    sandbox.shell("echo later > later; echo more >> notes; git add .; git commit -qm Later");
    let worktree = side_directory(&sandbox, "worktrees").join(&id);
    let history = || sandbox.shell(&format!("cd {}; git log; git status -s", worktree.display()));
    let before = history();

    sandbox.write("check", "git commit -qam Check --allow-empty; ! git grep -q later");
    sandbox.run(["apply", &id]).error(8, "apply_unverified");
    assert_eq!(history(), before);
    sandbox.write("check", r#"git diff --exit-code && test -z "$(git status --porcelain)""#);
    sandbox.ok(["apply", &id]);
}

#[test]
fn a_child_is_not_applied_to_the_copy_in_which_its_parents_check_runs() {
    let sandbox = listed();
    sandbox.write("check", "true");
    let child = "agentctl run --worktree --name child -- sh -c 'echo new > nested'";
    let parent = checked(&sandbox, "parent", ". ~/check", &format!("{child}; echo own > own"));
    sandbox.write("check", "touch ~/checking; gate go");
    let first = sandbox.agentctl(["apply", &parent]).spawn();
    wait_for("the check runs", || sandbox.path("checking").exists().then_some(()));
    let id = super::super::named(&sandbox, "child");
    let second = sandbox.agentctl(["apply", &id]).spawn();
    let site = side_directory(&sandbox, "worktrees").join(&id);
    let has_begun = || site.with_extension("claim").exists() || !site.exists();
    wait_for("the second apply has begun", || has_begun().then_some(()));
    sandbox.open("go");
    first.finish().success();
    second.finish().success();
    assert_eq!(status(&sandbox), "?? nested\n?? own\n");
}
