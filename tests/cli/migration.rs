//! What the releases of format 1 left is read as it is, and migrated by the first write.

use std::fs;
use std::path::Path;

use agentctl_journal::Error;
use agentctl_journal::internal::{Ending, Notice, OwnerLock, Table, now};
use serde_json::{Value, json};

use crate::released::assert_still_shows;
use crate::support::release::{FIRST_RELEASE, SECOND_RELEASE};
use crate::support::{Sandbox, column, wait_until};

const RELEASES: [&str; 2] = [FIRST_RELEASE, SECOND_RELEASE];

fn left_by(release: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.unpack(release);
    sandbox
}

#[track_caller]
fn printed(sandbox: &Sandbox, words: &[&str]) -> String {
    sandbox.run(words).success().text()
}

fn export(sandbox: &Sandbox) -> String {
    printed(sandbox, &["data", "export"])
}

/// The lines of an export that the migration must leave exactly as they are.
fn rows_besides_the_format(export: &str) -> Vec<&str> {
    let is_row =
        |line: &&str| !line.starts_with(r#"{"agentctl_export""#) && !line.starts_with(r#"{"end""#);
    export.lines().filter(is_row).filter(|line| !line.contains(r#""key":"format""#)).collect()
}

/// A write that changes nothing by itself.
fn migrate(sandbox: &Sandbox) {
    sandbox.journal().write(|_| Ok::<_, Error>(())).unwrap();
    assert_eq!(sandbox.format_version(), 2);
}

fn assert_logs_are_whole(sandbox: &Sandbox) {
    let ids = sandbox.released_ids();
    assert_eq!(printed(sandbox, &["logs", &ids["logged"], "--content"]), "out\n");
    assert_eq!(printed(sandbox, &["logs", &ids["logged"], "--stderr", "--content"]), "err\n");
    assert_eq!(printed(sandbox, &["logs", &ids["lost"], "--content"]), "so far\n");
}

#[test]
fn reads_leave_a_released_state_directory_as_it_is() {
    for release in RELEASES {
        let sandbox = left_by(release);
        let before = sandbox.state();
        assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
        assert_eq!(sandbox.ok(["data", "inventory"])["format_version"], 1);
        assert_eq!(sandbox.ok(["inbox"])["complete"], true);
        sandbox.ok(["reconcile", "--plan"]);
        sandbox.ok(["run", "--plan", "--", "true"]);
        for id in sandbox.released_ids().values() {
            sandbox.ok(["status", id]);
            assert_eq!(sandbox.ok(["events", id])["events"][0]["kind"], "created");
        }
        assert_logs_are_whole(&sandbox);
        assert_eq!(export(&sandbox), sandbox.read("export.jsonl"));
        assert!(before == sandbox.state(), "a read of {release}'s journal wrote");
    }
}

#[test]
fn the_migration_keeps_every_row_and_side_file_and_shows_what_the_release_showed() {
    for release in RELEASES {
        let sandbox = left_by(release);
        let side_files = || {
            let mut files = sandbox.state();
            files.remove(&sandbox.journal_path());
            files
        };
        let before = side_files();
        migrate(&sandbox);
        assert!(before == side_files());
        assert_eq!(
            rows_besides_the_format(&export(&sandbox)),
            rows_besides_the_format(&sandbox.read("export.jsonl"))
        );
        assert_logs_are_whole(&sandbox);
        for then in sandbox.shown_by_release() {
            let id = then["id"].as_str().unwrap();
            let command = if then["outcome"].is_object() { "result" } else { "status" };
            assert_still_shows(&sandbox.ok([command, id]), &then, id);
        }
    }
}

#[test]
fn the_first_launches_migrate_and_the_work_that_was_open_can_all_be_collected() {
    for release in RELEASES {
        let sandbox = left_by(release);
        // Or `reconcile` would look for the worktrees outside this home.
        sandbox.adopt_recorded_paths();
        let launches = [(); 4].map(|()| sandbox.agentctl(["run", "--", "true"]).spawn());
        for launch in launches {
            launch.finish().success();
        }
        assert_eq!(sandbox.ok(["data", "inventory"])["format_version"], 2);

        let ids = sandbox.released_ids();
        let lost = sandbox.run(["await", &ids["lost"], "--content"]);
        assert_eq!(lost.text(), "so far\n");
        sandbox.ok(["reconcile"]);
        for then in sandbox.shown_by_release() {
            sandbox.ok(["result", then["id"].as_str().unwrap()]);
        }
        assert_eq!(sandbox.ok(["status", &ids["lost"]])["state"], "orphaned");
        assert_eq!(sandbox.ok(["inbox"])["total"], 0);
        assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
    }
}

#[test]
fn a_released_kept_outcome_is_committed_and_a_released_slot_is_handed_on() {
    let sandbox = left_by(SECOND_RELEASE);
    let ids = sandbox.released_ids();
    assert_eq!(printed(&sandbox, &["await", &ids["kept"], "--content"]), "kept aside\n");
    assert_eq!(sandbox.format_version(), 2);

    let slots = sandbox.journal().side_files().slots();
    let dead_holder = slots.join("holding").join(&ids["holder"]);
    assert!(dead_holder.exists());
    sandbox.ok(["run", "--pool", "builds", "--max-parallel", "1", "--", "true"]);
    assert!(!dead_holder.exists());
}

#[test]
fn released_diffs_and_worktrees_give_their_patches_after_the_migration() {
    let sandbox = left_by(SECOND_RELEASE);
    sandbox.adopt_recorded_paths();
    migrate(&sandbox);
    let ids = sandbox.released_ids();
    assert!(printed(&sandbox, &["diff", &ids["edited"]]).contains("\n+by the agent\n"));

    sandbox.ok(["reconcile"]);
    for name in ["in-worktree", "lost-in-worktree"] {
        let workspace = &sandbox.ok(["status", &ids[name]])["workspace"];
        let worktree = Path::new(workspace["path"].as_str().unwrap());
        // No stored patch has this file, so it shows that the worktree itself is compared.
        fs::write(worktree.join("later"), "later\n").unwrap();
        sandbox.write("patch", printed(&sandbox, &["diff", &ids[name]]));
        let applied =
            sandbox.shell("git apply ~/patch && cat notes new later && git apply -R ~/patch");
        assert_eq!(applied, "first\nuncommitted\nuntracked\nlater\n", "{name}");
    }
}

#[test]
fn a_released_export_is_imported_whole_and_migrated_by_its_first_write() {
    for release in RELEASES {
        let sandbox = left_by(release);
        fs::remove_dir_all(sandbox.path(".local")).unwrap();
        sandbox.ok(["data", "import", sandbox.path("export.jsonl").to_str().unwrap()]);
        assert_eq!(export(&sandbox), sandbox.read("export.jsonl"));
        let logged = &sandbox.released_ids()["logged"];
        assert_eq!(printed(&sandbox, &["result", logged, "--content"]), "out\n");
        assert_eq!(sandbox.format_version(), 2);
        assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
    }
}

#[test]
fn a_released_request_key_and_session_work_after_the_migration() {
    for release in RELEASES {
        let sandbox = left_by(release);
        sandbox.adopt_recorded_paths();
        migrate(&sandbox);
        let ids = sandbox.released_ids();
        let keyed = ["run", "--detach", "--cwd", "/", "--request-key", "logged", "--"];
        let command = ["sh", "-c", "echo out; echo err >&2"];
        assert_eq!(sandbox.run([&keyed[..], &command].concat()).id(), ids["logged"]);

        sandbox.claude("exit 1", "echo resumed");
        assert_eq!(
            printed(&sandbox, &["continue", &ids["edited"], "--content", "more"]),
            "resumed"
        );
        assert!(sandbox.turns()[0].args.contains(&"a-native-session".into()));
    }
}

/// Holds the lock of the work named `lost`, as its owner did while it was alive.
fn older_owner(sandbox: &Sandbox) -> (String, OwnerLock) {
    let id = sandbox.released_ids()["lost"].clone();
    let lock = sandbox.journal().side_files().lock_owner(id.parse().unwrap()).unwrap().unwrap();
    (id, lock)
}

fn finish(sandbox: &Sandbox, lock: &OwnerLock, ending: &Ending) -> Result<(), Error> {
    sandbox.journal().write(|change| {
        let mut execution = change.execution(lock.id())?;
        change.finish(&mut execution, ending, now())
    })
}

#[test]
fn a_launch_is_refused_with_the_names_of_an_older_owners_work_until_that_has_ended() {
    for release in RELEASES {
        let sandbox = left_by(release);
        let (id, lock) = older_owner(&sandbox);
        let owners = || fs::read_dir(sandbox.journal().side_files().owners()).unwrap().count();
        let (rows, lock_files) = (export(&sandbox), owners());
        for words in [&["run", "--", "touch", "ran"][..], &["data", "compact"]] {
            let error = sandbox.run(words).error(8, "journal_upgrade_pending");
            let message = error["message"].as_str().unwrap();
            assert!(message.contains(&format!(r#"{id} ("lost")"#)), "{message}");
            assert_eq!(error["details"]["execution_ids"], json!([id]));
        }
        assert!(!sandbox.path("project/ran").exists());
        assert_eq!((export(&sandbox), owners()), (rows, lock_files));

        // Other work is collected, and this work cancelled, in the format that its owner reads.
        sandbox.ok(["result", &sandbox.released_ids()["logged"]]);
        let cancel = sandbox.agentctl(["cancel", &id]).spawn();
        wait_until("the cancel is recorded", || {
            column(&sandbox.ok(["events", &id])["events"], "kind")
                .contains(&"cancel_requested".into())
        });
        finish(&sandbox, &lock, &Ending::default()).unwrap();
        assert_eq!(sandbox.format_version(), 1);
        lock.release();
        cancel.finish().success();

        sandbox.ok(["run", "--", "true"]);
        assert_eq!(sandbox.format_version(), 2);
        sandbox.ok(["await", &id]);
    }
}

#[test]
fn nothing_that_an_older_owner_would_take_for_damage_is_written_while_it_lives() {
    let sandbox = left_by(SECOND_RELEASE);
    let (_, lock) = older_owner(&sandbox);
    let ending = Ending { notices: vec![Notice::ActivityLogCut], ..Ending::default() };
    assert!(matches!(finish(&sandbox, &lock, &ending), Err(Error::OlderOwners(_))));
    assert_eq!(export(&sandbox), sandbox.read("export.jsonl"));
}

/// Runs the salvage that `error` suggests, and puts its result in the journal's place.
fn salvage(sandbox: &Sandbox, error_document: &Value) {
    let actions = error_document["error"]["next_actions"].as_array().unwrap();
    let argv = &actions.last().unwrap()["argv"];
    sandbox.run_argv(argv).success();
    let salvaged = argv.as_array().unwrap().last().unwrap().as_str().unwrap();
    fs::rename(salvaged, sandbox.journal_path()).unwrap();
}

/// Alters the answer of the work named `edited`, which no launch reads.
fn flip_a_bit(sandbox: &Sandbox) {
    let mut bytes = fs::read(sandbox.journal_path()).unwrap();
    let places: Vec<_> =
        (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"an answer")).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(sandbox.journal_path(), bytes).unwrap();
}

/// The same damage after a write has given its page a fresh checksum, so that only the seal shows it.
fn break_a_seal(sandbox: &Sandbox) {
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(redb::ConcurrencyMode::MultiWriter);
    let database = builder.open(sandbox.journal_path()).unwrap();
    let write = database.begin_write().unwrap();
    let answers = redb::TableDefinition::<&[u8], &[u8]>::new(Table::Answers.as_str());
    let id: agentctl_journal::ExecutionId = sandbox.released_ids()["edited"].parse().unwrap();
    write.open_table(answers).unwrap().insert(&id.key()[..], &[0; 25][..]).unwrap();
    write.commit().unwrap();
}

#[test]
fn a_damaged_journal_is_not_migrated_but_keeps_its_bytes_and_can_be_salvaged() {
    for release in RELEASES {
        for damage in [flip_a_bit, break_a_seal] {
            let sandbox = left_by(release);
            damage(&sandbox);
            let (logged, before) =
                (&sandbox.released_ids()["logged"], fs::read(sandbox.journal_path()).unwrap());
            sandbox.run(["dismiss", logged]).error(70, "journal_corrupt");
            let refused = sandbox.run(["run", "--", "touch", "ran"]);
            refused.error(70, "journal_corrupt");
            assert!(!sandbox.path("project/ran").exists());
            assert!(before == fs::read(sandbox.journal_path()).unwrap());

            salvage(&sandbox, &refused.json);
            assert_eq!(sandbox.format_version(), 1, "an older owner could not commit to the copy");
            assert_eq!(printed(&sandbox, &["result", logged, "--content"]), "out\n");
            assert_eq!(sandbox.format_version(), 2);
            assert_eq!(sandbox.ok(["data", "verify"])["sound"], true);
        }
    }
}
