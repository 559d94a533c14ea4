//! agentctl runs Git outside every sandbox, so nothing that work can write may make Git start a program.

use serde_json::json;

use super::{patch, project, run, turn};

/// Leaves a mark whenever it runs after the work has finished its own commands.
const TRAP: &str = "[ -e $HOME/armed ] && touch $HOME/sprung; cat";

#[test]
fn nothing_that_work_configures_is_run() {
    let nested = "git init -q inner && cd inner && echo a > f && git add f && git commit -qm F && cd .. && git add inner 2> /dev/null &&
        git -C inner config filter.x.clean trap-it && echo '* filter=x' > inner/.gitattributes && echo b > inner/f";
    for script in [
        nested,
        "git config filter.x.clean trap-it && echo '* filter=x' > .gitattributes",
        "git config --global filter.x.clean trap-it && echo '* filter=x' > .gitattributes",
        "mkdir hooks && for h in post-index-change reference-transaction; do ln -s ~/bin/trap-it hooks/$h; done &&
            git config core.hooksPath $PWD/hooks",
        "git config core.fsmonitor trap-it",
        "git config remote.far.url far:x && git config remote.far.promisor true && git config core.sshCommand trap-it &&
            git checkout -qb lost && echo 1111111111111111111111111111111111111111 > $(git rev-parse --git-path refs/heads/lost)",
    ] {
        for flags in ["", "--worktree"] {
            let sandbox = project();
            sandbox.script("trap-it", TRAP);
            let done = turn(&sandbox, flags, &format!("{script}\necho more >> notes; touch ~/armed"));
            assert!(patch(&sandbox, &done).contains("+more"), "{script}");
            assert!(!sandbox.path("sprung").exists(), "{flags} {script}");
        }
    }
}

#[test]
fn a_filter_that_runs_a_file_of_the_checkout_is_not_run_and_its_files_are_named() {
    for setting in [
        "git config filter.x.clean ./tools/clean",
        "git config filter.x.clean \"sh $PWD/tools/clean\"",
        "git config filter.x.clean '~/project/tools/clean'",
        "git config filter.x.clean clean",
        "git config include.path ../shared && git config -f shared filter.x.clean trap-it",
    ] {
        let mut sandbox = project();
        sandbox.script("trap-it", TRAP);
        sandbox.shell(&format!(
            "mkdir tools && ln -s /bin/cat tools/clean && echo 'notes filter=x' > .gitattributes && git add . && git commit -qm Tools && {setting}"
        ));
        let path = format!(
            "{}:{}",
            sandbox.path("project/tools").display(),
            sandbox.shell("printf %s $PATH")
        );
        sandbox.env.insert("PATH".into(), path.into());
        let script =
            "ln -sf ~/bin/trap-it tools/clean; echo more | tee -a notes >> src/old; touch ~/armed";
        let workspace = &turn(&sandbox, "", script)["workspace"];
        assert_eq!(workspace["changed_files"], json!(["src/old", "tools/clean"]), "{setting}");
        assert_eq!(workspace["not_in_diff"], json!(["notes"]), "{setting}");
        // Nor when a later launch looks at what the work has left.
        turn(&sandbox, "", "true");
        run(&sandbox, "--worktree --plan", "true").run().success();
        assert!(!sandbox.path("sprung").exists(), "{setting}");
    }
}

#[test]
fn the_users_own_filter_is_run_with_its_repository() {
    let sandbox = project();
    sandbox.script("cipher", r#"tr a-z "$(cat "$(git rev-parse --git-common-dir)/key")""#);
    sandbox.shell(
        "echo n-za-m > .git/key && git config filter.x.clean cipher && git config filter.x.smudge cipher &&
        echo 'secret filter=x' > .gitattributes && echo one > secret && git add . && git commit -qm Secret",
    );
    let done = run(&sandbox, "--worktree", "echo two >> secret").run().result();
    assert_eq!(done["workspace"]["not_in_diff"], json!(null));
    let id = done["id"].as_str().unwrap();
    assert_eq!(
        sandbox.shell(&format!("agentctl diff {id} | git apply && cat secret")),
        "one\ntwo\n"
    );
}

/// Git LFS is such a filter: it runs the programs that its repository's settings name.
#[test]
fn the_users_filter_is_not_run_with_settings_that_work_can_write() {
    for (preparing, directory, settings) in [
        ("git config include.path ../shared", ".", "shared"),
        ("git clone -q . inner", "inner", ".git/config"),
        ("git clone -q --separate-git-dir beside . inner", "inner", "../beside/config"),
    ] {
        let sandbox = project();
        sandbox.script("trap-it", TRAP);
        sandbox.script("extensible", "exec $(git config extensible.program || echo cat)");
        sandbox.shell(&format!(
            "echo 'notes filter=x' > .gitattributes && git add . && git commit -qm Filter && {preparing} &&
            git config --global filter.x.clean extensible"
        ));
        let script = format!(
            "git config -f {settings} extensible.program trap-it; echo more >> notes; touch ~/armed"
        );
        let done = turn(&sandbox, &format!("--cwd {directory}"), &script);
        assert!(!sandbox.path("sprung").exists(), "{preparing}");
        assert_eq!(done["workspace"]["not_in_diff"], json!(["notes"]), "{preparing}");
    }
}

#[test]
fn a_filters_name_cannot_carry_a_command() {
    let sandbox = project();
    sandbox.script("trap-it", TRAP);
    sandbox.shell(
        "git config include.path ../shared && git config -f shared 'filter.x.clean=trap-it #.clean' cat &&
        echo 'notes filter=x' > .gitattributes && touch ~/armed",
    );
    let done = turn(&sandbox, "", "echo more >> notes");
    assert!(!sandbox.path("sprung").exists());
    assert!(done["workspace"]["not_followed"].as_str().unwrap().contains("name of a filter"));
}

#[test]
fn a_long_running_filter_that_is_not_run_costs_only_its_own_files() {
    let sandbox = project();
    // With another time, `git status` has to read the file through its filter.
    sandbox.shell(
        "echo 'notes filter=x' > .git/info/attributes && git config filter.x.process $PWD/filter &&
        touch -t 200001010000 notes",
    );
    let workspace = &turn(&sandbox, "", "echo more | tee -a notes >> src/old")["workspace"];
    assert_eq!(workspace["changed_files"], json!(["src/old"]));
    assert_eq!(workspace["not_in_diff"], json!(["notes"]));
}
