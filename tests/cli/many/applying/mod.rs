//! `apply` and `discard`. Each test judges by the disk and by what Git itself says.

mod by_hand;
mod checks;
mod in_use;
#[cfg(target_os = "linux")]
mod kills;
mod later_changes;
mod setting_aside;

use serde_json::{Value, json};

use super::{delegate, is_empty, launch, path, project, run, side_directory, turn};
use crate::support::release::SECOND_RELEASE;
use crate::support::{Sandbox, column};

/// Changes a file, makes one, and deletes the only file of a directory.
const EDIT: &str = "sed s/^9$/nine/ list > new; mv new list; echo new > added; rm src/old";

/// A project that also has `list`, with the numbers up to 9.
fn listed() -> Sandbox {
    let sandbox = project();
    sandbox.shell("seq 9 > list; git add list; git commit -qm List");
    sandbox
}

/// A script that replaces one number of `list`.
fn replace(number: u32, word: &str) -> String {
    format!("sed s/^{number}$/{word}/ list > new; mv new list")
}

/// Runs a script in a worktree to its end, and leaves the result uncollected.
#[track_caller]
fn work(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    let id = launch(sandbox, &format!("--worktree {flags}"), script);
    sandbox.wait_for_end(&id);
    id
}

fn status(sandbox: &Sandbox) -> String {
    sandbox.shell("GIT_OPTIONAL_LOCKS=0 git status --porcelain --untracked-files=all --ignored")
}

/// The checkout's files, index and commit, as text to compare.
pub(super) fn fingerprint(sandbox: &Sandbox) -> String {
    sandbox.shell(
        "find . -name .git -prune -o -type f -exec cksum {} + -o -print | sort
        cksum .git/index; git rev-parse HEAD; ls .git | grep agentctl; true",
    )
}

fn statuses(reply: &Value) -> Vec<String> {
    column(&reply["tasks"], "status")
}

/// Git lists no worktree, branch or other ref of ours, and nothing is left to collect.
#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.shell("git worktree list").lines().count(), 1);
    assert_eq!(sandbox.shell("git for-each-ref --format='%(refname)'"), "refs/heads/main\n");
    assert_eq!(sandbox.shell("ls -a . .git | grep -e agentctl -e worktrees; true"), "");
    assert_eq!(sandbox.ok(["data", "inventory"])["worktrees"], json!([]));
    assert_eq!(sandbox.ok(["inbox"])["total"], 0);
}

#[test]
fn committed_and_uncommitted_changes_arrive_uncommitted_and_nothing_is_left() {
    let sandbox = listed();
    let script = format!(
        "echo one > committed; chmod +x committed; git add .; git commit -qm One; ln -s list link; {EDIT}"
    );
    let id = work(&sandbox, "", &script);
    let before = fingerprint(&sandbox);
    let plan = sandbox.ok(["apply", &id, "--plan"]);
    assert_eq!(fingerprint(&sandbox), before);
    assert_eq!(sandbox.ok(["inbox"])["total"], 1);

    let reply = sandbox.ok(["apply", &id]);
    let files = json!(["added", "committed", "link", "list", "src/old"]);
    assert_eq!(plan["tasks"][0]["files"], files);
    assert_eq!(reply["tasks"][0]["files"], files);
    assert_eq!(status(&sandbox), " M list\n D src/old\n?? added\n?? committed\n?? link\n");
    let facts = "test -x committed && test ! -e src && readlink link && tail -1 list";
    assert_eq!(sandbox.shell(facts), "list\nnine\n");
    assert_nothing_is_left(&sandbox);
    assert_eq!(statuses(&sandbox.ok(["apply", &id])), ["already_applied"]);
}

#[test]
fn the_merge_is_gits_own_and_follows_a_rename() {
    let sandbox = listed();
    let id = work(&sandbox, "", &replace(9, "nine"));
    sandbox.shell(&format!("{}; git mv list moved; git commit -qam Move", replace(1, "one")));
    sandbox.shell("sed s/^5$/five/ moved > new; mv new moved");
    sandbox.ok(["apply", &id]);
    assert_eq!(sandbox.read("project/moved"), "one\n2\n3\n4\nfive\n6\n7\n8\nnine\n");
    assert_eq!(status(&sandbox), " M moved\n");
}

#[test]
fn a_conflict_applies_nothing_and_the_offered_turn_resolves_it() {
    let sandbox = listed();
    let rebase = "git add -A && git commit -qm Work && git rebase -q -X theirs main";
    sandbox.claude(
        &format!("{EDIT}; echo Done."),
        &format!("grep 'rebase them on main' $TURN/prompt && {rebase}"),
    );
    let id = delegate(&sandbox, "--worktree");
    sandbox.wait_for_end(&id);
    sandbox.shell(&replace(9, "neun"));
    let refused = sandbox.run(["apply", &id]).error(8, "apply_conflict");
    assert_eq!(refused["details"]["uncommitted"], true);

    sandbox.shell("git commit -qam German");
    let before = fingerprint(&sandbox);
    let refused = sandbox.run(["apply", &id, "--force"]).error(8, "apply_conflict");
    assert_eq!(refused["details"]["files"], json!(["list"]));
    assert_eq!(refused["details"]["uncommitted"], false);
    assert_eq!(fingerprint(&sandbox), before);
    assert_eq!(sandbox.ok(["inbox"])["total"], 1);

    sandbox.run_argv(&refused["next_actions"][0]["argv"]).success();
    sandbox.ok(["apply", &id]);
    assert_eq!(sandbox.shell("tail -1 list; cat added"), "nine\nnew\n");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_plan_foresees_what_its_earlier_tasks_would_do() {
    for flags in [&[][..], &["--commit"]] {
        let sandbox = listed();
        for script in [replace(9, "nine"), replace(9, "neun"), replace(1, "one"), replace(1, "one")]
        {
            work(&sandbox, "--label batch", &script);
        }
        let apply = [&["apply", "--label", "batch"], flags].concat();
        let before = fingerprint(&sandbox);
        let plan = sandbox.run([&apply[..], &["--plan"]].concat()).error(8, "apply_conflict");
        assert_eq!(fingerprint(&sandbox), before);
        let done = sandbox.run(apply).error(8, "apply_conflict");
        let expected = ["applied", "refused", "applied", "already_applied"];
        assert_eq!(statuses(&plan["details"]), expected);
        assert_eq!(statuses(&done["details"]), expected);
    }
}

#[test]
fn work_that_failed_needs_force_and_running_work_is_refused_even_so() {
    let sandbox = listed();
    let failed = work(&sandbox, "", "echo half > half; false");
    let running = launch(&sandbox, "--worktree --label slow", "touch early; gate go");
    sandbox.wait_for_state(&running, "running");
    sandbox.run(["apply", &failed]).error(8, "apply_unverified");
    for command in [&["apply", &running, "--force"][..], &["discard", "--label", "slow"]] {
        sandbox.run(command).error(8, "execution_not_terminal");
    }
    assert_eq!(status(&sandbox), "");
    sandbox.ok(["apply", &failed, "--force"]);
    assert_eq!(status(&sandbox), "?? half\n");
    sandbox.open("go");
    sandbox.wait_for_end(&running);
}

#[test]
fn changes_that_git_cannot_carry_are_not_dropped_unasked() {
    let sandbox = listed();
    let id = work(&sandbox, "", "echo new > added; git init -q nested; echo mine > nested/file");
    let refused = sandbox.run(["apply", &id]).error(8, "apply_incomplete");
    assert_eq!(refused["details"]["files"], json!(["nested"]));
    assert_eq!(status(&sandbox), "");
    let forced = sandbox.run(["apply", &id, "--force"]);
    assert_eq!(forced.warnings(), ["diff_incomplete"]);
    let kept = forced.result()["tasks"][0]["set_aside"]["path"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.shell(&format!("cat added {kept}/nested/file")), "new\nmine\n");
}

#[test]
fn a_worktree_whose_files_are_not_all_of_its_work_is_kept_and_refused() {
    let commits = "echo work > list; git commit -qam One; echo more > second; git add .; \
                   git commit -qm Two; gate moved";
    for (stop, cause, mend) in [
        ("git rebase main", "a rebase", "git rebase --abort"),
        (
            "git rebase main; git checkout --ours list; git add list",
            "a rebase",
            "git rebase --abort",
        ),
        ("git bisect start HEAD HEAD~2", "a bisection", "git bisect reset"),
        ("git checkout --detach main", "has left the branch", "git checkout -"),
        ("git checkout --detach main; echo x > stray", "has left the branch", "git checkout -"),
        ("git checkout --detach HEAD~", "has left the branch", "git checkout -"),
    ] {
        let sandbox = listed();
        let id = launch(&sandbox, "--worktree", &format!("{commits}; {stop}; true"));
        sandbox.wait_for_state(&id, "running");
        sandbox.shell("echo mine > list; git commit -qam Mine");
        sandbox.open("moved");
        sandbox.wait_for_end(&id);
        let before = fingerprint(&sandbox);
        let worktree = path(&sandbox.ok(["result", &id])).to_owned();

        let refused = sandbox.run(["apply", &id, "--commit"]).error(8, "worktree_unfinished");
        assert!(refused["message"].as_str().unwrap().contains(cause), "{refused}");
        assert_eq!(fingerprint(&sandbox), before);
        sandbox.ok(["reconcile"]);
        assert_eq!(column(&sandbox.ok(["inbox"])["changes"], "id"), [id.as_str()], "{stop}");

        sandbox.shell(&format!("git reset -q --hard HEAD~; cd {} && {mend}", worktree.display()));
        sandbox.ok(["apply", &id]);
        assert_eq!(sandbox.shell("cat list second"), "work\nmore\n");
    }
}

#[test]
fn work_that_has_gone_on_in_another_branch_replaces_its_first() {
    let sandbox = listed();
    let script = "echo draft > list; git commit -qam Draft; git checkout -qb other
        echo final > list; git commit -q --amend -am Final";
    sandbox.ok(["apply", &work(&sandbox, "", script)]);
    assert_eq!(sandbox.shell("cat list"), "final\n");
}

#[test]
fn files_are_written_as_git_would_check_them_out() {
    let sandbox = listed();
    sandbox.shell(
        "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        echo '*.rot filter=rot' > .gitattributes; git add .; git commit -qm Filter; chmod 600 list",
    );
    let script = format!(
        "{EDIT}; echo plain > a.rot; echo '*.bat eol=crlf' >> .gitattributes
        printf 'dos\\r\\n' > a.bat; rm notes; mkdir notes; echo inside > 'notes/new\nline'"
    );
    sandbox.ok(["apply", &work(&sandbox, "", &script)]);
    assert_eq!(sandbox.shell("cat a.rot a.bat notes/*"), "plain\ndos\r\ninside\n");
    assert!(sandbox.shell("ls -l list").starts_with("-rw-------"));
}

#[test]
fn a_shallow_clone_and_a_linked_worktree_get_their_own_changes() {
    let sandbox = listed();
    sandbox.shell(
        "git clone -q --depth 1 file://$PWD ~/shallow; cd ~/shallow; git worktree add -q ~/linked",
    );
    let launch = "cd ~/linked; agentctl run --worktree --name deep -- sh -c 'echo new > added'";
    sandbox.shell(&format!("{launch}; git commit -q --allow-empty -m Later"));
    sandbox.ok(["apply", "name:deep", "--commit"]);
    assert_eq!(
        sandbox.shell("git -C ~/linked show HEAD:added; git -C ~/linked status -s"),
        "new\n"
    );
    assert_eq!(sandbox.shell("git -C ~/shallow status -s"), "");
}

#[test]
fn work_without_a_worktree_or_whose_repository_has_moved_gets_a_clear_answer() {
    let sandbox = listed();
    let plain = run(&sandbox, "", "true").run().id();
    for command in ["apply", "discard"] {
        sandbox.run([command, &plain]).error(5, "no_worktree");
        sandbox.run([command, "--label", "typo"]).error(3, "execution_not_found");
    }
    let kept = work(&sandbox, "", "echo one > one");
    let given_up = work(&sandbox, "", "echo two > two");
    sandbox.shell("cd; mv project moved; mkdir project");
    let refused = sandbox.run(["apply", &kept]).error(8, "repository_moved");
    assert!(refused["message"].as_str().unwrap().contains("project/.git"), "{refused}");
    let aside = sandbox.ok(["discard", &given_up])["tasks"][0]["set_aside"]["path"].clone();
    assert_eq!(sandbox.shell(&format!("cat {aside}/two")), "two\n");

    // Another repository at the same path does not know the worktree.
    sandbox.shell("git clone -q ../moved .");
    sandbox.run(["apply", &kept]).error(5, "diff_unavailable");
    sandbox.shell("cd; rm -rf project; mv moved project");
    sandbox.ok(["apply", &kept]);
    assert_eq!(status(&sandbox), "?? one\n");
}

#[test]
fn a_git_that_cannot_merge_without_a_checkout_is_named() {
    let sandbox = listed();
    let id = work(&sandbox, "", EDIT);
    let old = r#"case " $* " in *" merge-tree "*) exit 129;; *" version "*) echo git version 2.37.1;;
        *) PATH=/usr/bin exec git "$@";; esac"#;
    sandbox.script("git", old);
    let refused = sandbox.run(["apply", &id]).error(6, "git_too_old");
    assert!(refused["message"].as_str().unwrap().contains("2.38"), "{refused}");
}

#[test]
fn no_hook_or_merge_driver_runs_and_a_read_only_agent_may_not_apply() {
    let sandbox = listed();
    let id = work(&sandbox, "", &format!("{EDIT}; echo 'list merge=mine' > .gitattributes"));
    sandbox.claude(&format!("agentctl apply {id}; echo $? > ~/exit"), "true");
    sandbox.ok(["await", &delegate(&sandbox, "--access read_only")]);
    assert_eq!(sandbox.read("exit"), "7\n");

    sandbox.shell(&format!(
        "{}; git commit -qam One; echo 'list merge=mine' > .git/info/attributes
        git config merge.mine.driver 'touch ~/ran'
        for hook in pre-commit post-commit post-index-change reference-transaction; do
            printf '#!/bin/sh\\ntouch ~/ran' > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done",
        replace(1, "one")
    ));
    sandbox.ok(["apply", &id, "--commit"]);
    assert!(!sandbox.path("ran").exists());
    assert_eq!(sandbox.shell("git show HEAD:list | sed -n '1p;9p'"), "one\nnine\n");
}

#[test]
fn text_and_brief_output_name_each_task_and_its_next_step() {
    for format in ["text", "brief"] {
        let sandbox = listed();
        let good = work(&sandbox, "--label batch --name good", EDIT);
        let bad = work(&sandbox, "--label batch --name clash", &replace(9, "neun"));
        let ran = sandbox.run(["apply", "--label", "batch", "--output", format]);
        let shown = ran.exits(8).text() + &ran.stderr;
        for part in [
            "Applied: good",
            "added, list, src/old",
            "Refused: clash",
            "conflict with uncommitted changes in list",
            &format!("diff {bad}"),
            &format!("data restore {good}"),
        ] {
            assert!(shown.contains(part), "no {part:?} in\n{shown}");
        }
    }
}

#[test]
fn the_worktrees_of_a_release_are_applied_and_discarded_like_new_ones() {
    let sandbox = Sandbox::new();
    super::choose_git(&sandbox);
    sandbox.unpack(SECOND_RELEASE);
    sandbox.adopt_recorded_paths();
    let ids = sandbox.released_ids();
    let lost = &ids["lost-in-worktree"];
    sandbox.run(["apply", lost]).error(8, "apply_unverified");
    sandbox.ok(["discard", lost]);
    sandbox.ok(["apply", &ids["in-worktree"]]);
    assert_eq!(sandbox.shell("tail -1 notes; cat new"), "uncommitted\nuntracked\n");
    assert_eq!(sandbox.shell("git worktree list; git branch").lines().count(), 2);

    let restored = sandbox.ok(["data", "restore", lost])["tasks"][0]["checkout"].clone();
    assert_eq!(sandbox.shell(&format!("git -C {restored} status -s")), " M notes\n?? new\n");
}
