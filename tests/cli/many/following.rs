//! Following an agent's changes in the user's own checkout: what is read, kept and named.

use std::fs::{self, File};
use std::path::Path;

use serde_json::json;

use super::{delegate, is_empty, patch, project, run, side_directory, turn};
use crate::support::{Sandbox, wait_until};

const SECRET: &str = "a-key-that-must-not-be-copied";

/// Whether a file under `directory` has `text`, as it is or in an object of Git's.
fn holds(sandbox: &Sandbox, directory: &Path, text: &str) -> bool {
    let id = sandbox.shell(&format!("echo {text} | git hash-object --stdin"));
    let object = format!("{}/{}", &id[..2], id[2..].trim());
    let script = format!("grep -rl {text} {0}; find {0} -path '*/{object}'", directory.display());
    !sandbox.program("sh", ["-c", &script]).run().stdout.is_empty()
}

fn state_holds(sandbox: &Sandbox, text: &str) -> bool {
    holds(sandbox, &side_directory(sandbox, ""), text)
}

/// Starts a turn that runs `script` and then waits at the gate `end`.
fn paused_turn(sandbox: &Sandbox, flags: &str, script: &str) -> String {
    sandbox.claude(&format!("{script}\ntouch $HOME/bin/paused; gate end; echo Done."), "");
    let id = delegate(sandbox, flags);
    wait_until("it has made its edits", || sandbox.path("bin/paused").exists());
    id
}

#[test]
fn ignoring_a_file_does_not_delete_it_and_unignoring_one_does_not_create_it() {
    let sandbox = project();
    sandbox.shell(&format!("mkdir data; echo {SECRET} | tee .env data/rows > old.log"));
    let done = turn(&sandbox, "", "printf '.env\\ndata/\\n' > .gitignore");
    assert_eq!(done["workspace"]["changed_files"], json!([".gitignore"]));
    assert_eq!(done["workspace"]["not_in_diff"], json!(null));
    assert_eq!(patch(&sandbox, &done).matches("diff --git").count(), 1);
    wait_until("the copies are gone", || !state_holds(&sandbox, SECRET));

    let done = turn(
        &sandbox,
        "",
        "echo more | tee -a .env >> old.log; git add -f .env; echo '*.log' > .gitignore",
    );
    assert_eq!(done["workspace"]["changed_files"], json!([".gitignore"]));
    assert_eq!(done["workspace"]["not_in_diff"], json!([".env", "old.log"]));
    assert!(!patch(&sandbox, &done).contains(SECRET));
}

#[test]
fn a_repository_of_dotfiles_gives_up_no_key_no_transcript_and_none_of_our_files() {
    for (directory, prefix) in [("../notes", ""), ("..", "notes/")] {
        let sandbox = Sandbox::new();
        sandbox.write(".ssh/id", format!("{SECRET}\n"));
        sandbox.write(".netrc", format!("{SECRET}\n"));
        sandbox.write("notes/todo", "first\n");
        sandbox.shell(
            "cd && git init -q && git config status.showUntrackedFiles no && echo one > .vimrc && git add .vimrc &&
            git -c user.name=Test -c user.email=test@example.org commit -qm First &&
            printf 'turns\\nbin\\n*.open\\n' > .git/info/exclude",
        );
        let script = format!(
            "mkdir ~/.claude; echo {SECRET} | tee ~/.claude/token ~/.claude.json > ~/.ssh/new
            echo two >> ~/.vimrc; echo second >> {prefix}todo; echo new > {prefix}new"
        );
        let id = paused_turn(&sandbox, &format!("--cwd {directory}"), &script);
        assert!(!state_holds(&sandbox, SECRET), "{directory}");
        sandbox.open("end");
        let done = sandbox.ok(["await", &id]);
        assert_eq!(
            done["workspace"]["changed_files"],
            json!([".vimrc", "notes/new", "notes/todo"])
        );
        assert!(!state_holds(&sandbox, SECRET), "{directory}");
    }
}

#[test]
fn our_state_and_a_clis_home_inside_the_project_are_no_changes() {
    let mut sandbox = project();
    sandbox.env.insert("AGENTCTL_JOURNAL".into(), sandbox.path("project/state [1]/journal").into());
    sandbox.env.insert("CLAUDE_CONFIG_DIR".into(), sandbox.path("project/claude").into());
    let done = turn(&sandbox, "", "mkdir claude; echo token > claude/token; echo new > file");
    assert_eq!(done["workspace"]["changed_files"], json!(["file"]));
    assert_eq!(done["workspace"]["not_in_diff"], json!(null));
}

#[test]
fn our_temporary_files_inside_the_project_are_no_changes() {
    let mut sandbox = project();
    sandbox.env.insert("TMPDIR".into(), sandbox.path("project/src").into());
    let id = paused_turn(&sandbox, "", "echo new > file");
    assert_eq!(sandbox.ok(["diff", &id, "--json"])["workspace"]["changed_files"], json!(["file"]));
}

#[test]
fn untracked_files_outside_the_works_directory_are_named_and_never_read() {
    let sandbox = project();
    sandbox.write("project/.env", format!("{SECRET}\n"));
    let script = "echo more >> ../.env; echo new > ../loose; echo new > ../added; git add ../added; echo more >> ../notes";
    let id = paused_turn(&sandbox, "--cwd src", script);
    assert!(!state_holds(&sandbox, SECRET));
    sandbox.open("end");
    let workspace = &sandbox.ok(["await", &id])["workspace"];
    assert_eq!(workspace["changed_files"], json!(["added", "notes"]));
    assert_eq!(workspace["not_in_diff"], json!([".env", "loose"]));
}

#[test]
fn large_files_are_not_copied_and_are_named_only_if_they_change() {
    let sandbox = project();
    for (name, megabytes) in [("huge", 300), ("large", 40), ("edited", 40)] {
        File::create(sandbox.path(&format!("project/{name}")))
            .unwrap()
            .set_len(megabytes << 20)
            .unwrap();
    }
    let script = "echo more >> edited; echo more >> notes; dd if=/dev/null of=made bs=1048576 seek=100 2> /dev/null";
    let id = paused_turn(&sandbox, "", script);
    let kilobytes = sandbox
        .shell(&format!("du -sk {} | cut -f1", side_directory(&sandbox, "baselines").display()));
    assert!(kilobytes.trim().parse::<u64>().unwrap() < 100, "{kilobytes}");
    sandbox.open("end");
    let done = sandbox.ok(["await", &id]);
    assert_eq!(done["workspace"]["changed_files"], json!(["notes"]));

    let json = sandbox.run(["diff", &id, "--json"]);
    assert_eq!(json.json["warnings"][0]["details"]["paths"], json!(["edited", "made"]));
    let raw = sandbox.run(["diff", &id]);
    assert!(
        raw.success().text().ends_with("+more\n") && raw.stderr.contains("edited, made"),
        "{raw:?}"
    );
    assert!(sandbox.run(["diff", &id, "--output", "brief"]).text().contains("edited, made"));
}

#[test]
fn only_so_many_files_are_copied_and_the_rest_are_counted() {
    let sandbox = project();
    for number in 0..650 {
        sandbox.write(&format!("project/many/{number}"), "one\n");
    }
    let workspace =
        &turn(&sandbox, "", "for file in many/*; do echo two >> $file; done")["workspace"];
    assert_eq!(workspace["changed_count"], 500);
    assert_eq!(workspace["not_in_diff"].as_array().unwrap().len(), 100);
    assert_eq!(workspace["more_not_in_diff"], 50);
}

#[test]
fn nothing_is_copied_with_no_store_result() {
    let sandbox = project();
    sandbox.write("project/draft", format!("{SECRET}\n"));
    let id = paused_turn(&sandbox, "--no-store-result", "echo more >> draft");
    assert!(!state_holds(&sandbox, SECRET));
    sandbox.open("end");
    let workspace = &sandbox.ok(["await", &id])["workspace"];
    assert_eq!(workspace["changed_files"], json!(["draft"]));
    assert_eq!(workspace["not_followed"], json!(null));
    sandbox.run(["diff", &id, "--json"]).error(5, "diff_unavailable");
}

#[test]
fn the_copies_of_a_killed_owner_go_and_later_edits_are_not_taken_for_its_own() {
    let sandbox = project();
    sandbox.write("project/draft", format!("{SECRET}\n"));
    let id = paused_turn(&sandbox, "", "true");
    assert!(state_holds(&sandbox, SECRET));
    sandbox.kill_owner(&id);
    sandbox.shell("echo mine >> notes");
    sandbox.run(["diff", &id, "--json"]).error(5, "diff_unavailable");
    sandbox.run(["reconcile"]).success();
    assert!(is_empty(&side_directory(&sandbox, "baselines")));
}

#[test]
fn changes_that_cannot_be_followed_are_a_warning() {
    let sandbox = project();
    sandbox.claude("mv .git ../moved; echo Done.", "");
    let ran = sandbox.run(["delegate", "--harness", "claude", "Go."]);
    assert_eq!(ran.warnings(), ["changes_not_followed"]);
    sandbox.run(["diff", &ran.id(), "--json"]).error(5, "diff_unavailable");

    sandbox.shell("mv ../moved .git; echo damaged > .git/index");
    sandbox.claude("echo Done.", "");
    assert_eq!(
        sandbox.run(["delegate", "--harness", "claude", "Go."]).warnings(),
        ["changes_not_followed"]
    );
}

#[test]
fn the_diff_of_a_launch_has_what_its_automatic_turn_changed() {
    let sandbox = project();
    let first = "echo new > one; agentctl run --detach -- gate child > /dev/null; echo Later.";
    sandbox.claude(first, "echo new > two; agentctl await --children > /dev/null; echo Done.");
    let id = delegate(&sandbox, "");
    sandbox.wait_for_end(&id);
    let count = || sandbox.run(["diff", &id]).success().text().matches("\n+new\n").count();
    assert_eq!(count(), 1);
    sandbox.open("child");
    sandbox.ok(["await", &id, "--follow"]);
    assert_eq!(count(), 2);
}

#[test]
fn an_edit_outside_the_sparse_cone_or_in_a_submodule_is_in_the_patch_or_named() {
    let sandbox = project();
    sandbox.shell(
        "git clone -q . ../library && git -c protocol.file.allow=always submodule -q add $HOME/library docs/sub &&
        git commit -qm Add && git sparse-checkout set docs",
    );
    let done = turn(
        &sandbox,
        "",
        "mkdir src; echo edited > src/old; echo new > src/new; echo more >> docs/sub/notes",
    );
    assert_eq!(done["workspace"]["changed_files"], json!(["src/new"]));
    let diff = sandbox.run(["diff", done["id"].as_str().unwrap(), "--json"]);
    assert_eq!(diff.json["warnings"][0]["details"]["paths"], json!(["docs/sub", "src/old"]));

    // Files that only enter or leave the cone have not changed, and nor has a submodule that is only checked out.
    let script = "git sparse-checkout set src && git sparse-checkout set docs &&
        git -c protocol.file.allow=always submodule -q update --init";
    let workspace = &run(&sandbox, "--worktree", script).run().result()["workspace"];
    assert_eq!((&workspace["changed_count"], &workspace["not_in_diff"]), (&json!(0), &json!(null)));
}

#[test]
fn no_variable_or_setting_of_the_users_changes_a_patch() {
    let script = "printf 'a\\nb\\n\\nc\\nd\\nE\\n' > notes; chmod +x src/old; echo new > néw";
    let patch_with = |prepare: &dyn Fn(&mut Sandbox)| {
        let mut sandbox = project();
        sandbox.shell("printf 'a\\nb\\n\\nc\\nd\\ne\\n' > notes && git commit -qam Letters");
        prepare(&mut sandbox);
        patch(&sandbox, &turn(&sandbox, "", script))
    };
    let plain = patch_with(&|_| {});
    assert_eq!(plain.matches("diff --git").count(), 3);
    let with_variables = patch_with(&|sandbox| {
        for (name, value) in [
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_DIFF_OPTS", "-u0"),
            ("GIT_EXTERNAL_DIFF", "false"),
            ("GIT_TRACE", "1"),
            ("GIT_CONFIG_PARAMETERS", "'core.abbrev=20'"),
        ] {
            sandbox.env.insert(name.into(), value.into());
        }
    });
    assert_eq!(with_variables, plain);
    let with_settings = patch_with(&|sandbox| {
        let settings = "[core]\nquotePath = false\nbigFileThreshold = 1\nignoreStat = true\nfileMode = false\n\
            [diff]\nsuppressBlankEmpty = true\n[status]\nshowUntrackedFiles = no\n";
        let config = sandbox.read("project/.git/config") + settings;
        fs::write(sandbox.path("project/.git/config"), config).unwrap();
    });
    assert_eq!(with_settings, plain);
}

#[test]
fn an_edit_that_git_is_told_to_overlook_is_in_the_patch() {
    let sandbox = project();
    sandbox.shell("git update-index --assume-unchanged notes; git update-index --skip-worktree src/old .gitignore; echo mine >> notes");
    let script = "cp -p notes ../time; printf 'first\\nMINE\\n' > notes; touch -r ../time notes; echo more >> src/old; rm .gitignore";
    let done = turn(&sandbox, "", script);
    assert_eq!(done["workspace"]["changed_files"], json!([".gitignore", "notes", "src/old"]));
    assert!(patch(&sandbox, &done).contains("-mine\n+MINE\n"));
}

#[test]
fn a_change_that_leaves_a_files_blob_as_it_was_is_named() {
    let sandbox = project();
    sandbox.shell(
        r"git config filter.strip.clean 'sed /^output/d' && printf 'book filter=strip\ndos text\n' > .gitattributes &&
        printf 'cell\noutput\n' > book && printf 'line\r\n' > dos && git add . 2> /dev/null && git commit -qm Add",
    );
    let done = turn(&sandbox, "", "echo cell > book; echo line > dos; touch notes");
    assert_eq!(done["workspace"]["changed_count"], 0);
    assert_eq!(done["workspace"]["not_in_diff"], json!(["book", "dos"]));
}

#[test]
fn a_file_that_a_submodule_tracks_counts_although_a_pattern_ignores_it() {
    let sandbox = project();
    sandbox.shell(
        "git clone -q . ../library && (cd ../library && echo one > kept.log && git add -f . && git commit -qm Log) &&
        git -c protocol.file.allow=always submodule -q add $HOME/library sub && git commit -qm Add",
    );
    let left_out = |script| turn(&sandbox, "", script)["workspace"]["not_in_diff"].clone();
    assert_eq!(left_out("echo two >> sub/kept.log"), json!(["sub"]));
    assert_eq!(left_out("echo new > sub/build.log; git -C sub commit -qam Two"), json!(null));
}

#[test]
fn a_rename_that_changes_only_case_is_named_where_git_ignores_case() {
    for (script, names) in [
        ("mv notes Notes", ["Notes", "notes"]),
        ("git mv notes Notes", ["Notes", "notes"]),
        ("git mv src/old src/OLD; echo more >> src/OLD", ["src/OLD", "src/old"]),
    ] {
        let sandbox = project();
        sandbox.shell("git config core.ignoreCase true");
        let done = turn(&sandbox, "", &format!("{script}; echo new > file"));
        assert_eq!(done["workspace"]["changed_files"], json!(["file"]), "{script}");
        assert_eq!(done["workspace"]["not_in_diff"], json!(names), "{script}");
    }
}

#[test]
fn a_directory_that_cannot_be_read_is_named_and_its_old_files_are_not_taken_for_new() {
    let sandbox = project();
    let git = sandbox.shell("command -v git");
    // Root reads any directory, unless it gives that right up.
    let as_user =
        "$([ $(id -u) != 0 ] || echo setpriv --bounding-set=-dac_override,-dac_read_search)";
    sandbox.script("git", &format!("exec {as_user} {} \"$@\"", git.trim()));
    sandbox.shell(
        "mkdir shut opened && echo old | tee shut/file > opened/file && chmod 0 shut opened",
    );
    // The clock that stamps files must pass the moment at which `opened/file` was written.
    turn(&sandbox, "", "true");
    let done =
        turn(&sandbox, "", "chmod 700 opened; mkdir made; echo new > made/file; chmod 0 made");
    sandbox.shell("chmod 700 shut made");
    assert_eq!(done["workspace"]["changed_files"], json!([]));
    assert_eq!(done["workspace"]["not_in_diff"], json!(["made"]));
}

#[test]
fn a_repository_whose_files_are_elsewhere_is_not_read() {
    let sandbox = project();
    sandbox.write("elsewhere/key", format!("{SECRET}\n"));
    sandbox.shell("git config core.worktree ~/elsewhere");
    let id = paused_turn(&sandbox, "", "true");
    assert!(!state_holds(&sandbox, SECRET));
    sandbox.open("end");
    assert_eq!(sandbox.run(["await", &id]).warnings(), ["changes_not_followed"]);
}
