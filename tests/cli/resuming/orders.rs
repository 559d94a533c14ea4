//! The kept order: who can read it, when it goes, and what happens without it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{block_the_pool, lost_in_the_queue, orders, successor, why_skipped};
use crate::support::release::SECOND_RELEASE;
use crate::support::{Sandbox, column};

fn files_with(sandbox: &Sandbox, text: &str) -> Vec<String> {
    let has_text = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let found = sandbox.state().into_iter().filter(|(_, bytes)| has_text(bytes));
    found.map(|(path, _)| path.display().to_string()).collect()
}

#[test]
fn only_the_order_holds_the_input_and_only_until_the_work_has_ended() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let queue = |flags: &[&str]| {
        let words = ["run", "--detach", "--pool", "p", "--name", "n", "--prompt-stdin"];
        let launch =
            sandbox.agentctl([&words[..], flags, &["--", "true", "secret-argument"]].concat());
        launch.stdin("secret-input").env("TOKEN", "secret-value").run().id()
    };
    let unkept = queue(&["--no-store-result"]);
    sandbox.kill_owner(&unkept);
    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &unkept), "no_order_kept");
    assert_eq!(files_with(&sandbox, "secret-"), [""; 0]);

    let id = queue(&[]);
    sandbox.kill_owner(&id);
    let path = |id: &str| sandbox.journal().side_files().order(id.parse().unwrap());
    assert_eq!(files_with(&sandbox, "secret-"), [path(&id).display().to_string()]);
    assert_eq!(files_with(&sandbox, "secret-value"), [""; 0]);
    assert_eq!(path(&id).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(sandbox.ok(["data", "inventory"])["order_files"], 2);
    assert!(!sandbox.run(["data", "export"]).success().text().contains("secret-"));

    let next = successor(&sandbox.ok(["resume", "--all"]), &id);
    assert_eq!(files_with(&sandbox, "secret-"), [path(&next).display().to_string()]);
    sandbox.open("slot");
    sandbox.ok(["await", &next]);
    crate::support::wait_until("the order goes", || files_with(&sandbox, "secret-").is_empty());
}

#[test]
fn an_order_goes_with_its_record_and_one_without_a_record_is_swept() {
    let sandbox = Sandbox::new();
    let blocker = block_the_pool(&sandbox);
    let id = lost_in_the_queue(&sandbox, "", "true");
    sandbox.run(["await", &id]).exits(13);
    let directory = sandbox.journal().side_files().orders();
    let unrecorded = sandbox.ok(["id", "generate", "exec"])["id"].take();
    fs::copy(directory.join(&id), directory.join(unrecorded.as_str().unwrap())).unwrap();
    sandbox.ok(["reconcile"]);
    let mut kept = [blocker.clone(), id];
    kept.sort();
    assert_eq!(orders(&sandbox), kept);

    let cleanup = sandbox.run(["data", "cleanup", "--before", "2100-01-01T00:00:00Z", "--plan"]);
    sandbox.run_argv(&cleanup.json["next_actions"][0]["argv"]).success();
    assert_eq!(orders(&sandbox), [blocker]);
}

#[test]
fn a_launch_with_the_id_of_interrupted_work_leaves_its_order_alone() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let id = lost_in_the_queue(&sandbox, "", "echo first");
    sandbox.run(["run", "--execution-id", &id, "--", "echo", "second"]).exits(8);
    sandbox.ok(["resume", &id]);
    sandbox.open("slot");
    assert_eq!(super::answer(&sandbox.ok(["await", &id, "--follow"])), "first\n");
}

#[test]
fn whatever_is_missing_or_damaged_has_its_reason_and_the_rest_goes_on() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    let program = sandbox.script("tool", "true");
    let [missing, flipped, cut, swapped, unproven, sound] =
        [(); 6].map(|()| lost_in_the_queue(&sandbox, "", "true"));
    let homeless = lost_in_the_queue(&sandbox, "--cwd ../elsewhere", "true");
    let toolless = sandbox.run(["run", "--detach", "--pool", "p", "--", "tool"]).id();
    sandbox.kill_owner(&toolless);

    let path = |id: &str| sandbox.journal().side_files().order(id.parse().unwrap());
    let change = |id: &str, how: fn(&mut Vec<u8>)| {
        let mut bytes = fs::read(path(id)).unwrap();
        how(&mut bytes);
        fs::write(path(id), bytes).unwrap();
    };
    fs::remove_file(path(&missing)).unwrap();
    change(&flipped, |bytes| bytes[70] ^= 1);
    change(&cut, |bytes| bytes.truncate(20));
    change(&unproven, |bytes| bytes[3] ^= 1);
    fs::copy(path(&sound), path(&swapped)).unwrap();
    fs::remove_dir(sandbox.path("elsewhere")).unwrap();
    fs::remove_file(program).unwrap();

    let reply = sandbox.ok(["resume", "--all"]);
    assert_eq!(column(&reply["resumed"], "execution_id"), [sound]);
    for (id, reason) in [
        (&missing, "order_missing"),
        (&flipped, "order_damaged"),
        (&cut, "order_damaged"),
        (&swapped, "order_damaged"),
        (&unproven, "may_have_begun"),
        (&homeless, "directory_gone"),
        (&toolless, "program_gone"),
    ] {
        assert_eq!(why_skipped(&reply, id), reason);
    }
    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    assert_eq!(column(&sandbox.ok(["resume", "--all"])["resumed"], "execution_id"), [homeless]);
}

#[test]
fn work_of_an_earlier_release_has_no_order_and_is_told_so() {
    let sandbox = Sandbox::new();
    sandbox.unpack(SECOND_RELEASE);
    let released = sandbox.released_ids();
    let ids = ["lost", "queued", "backing-off"].map(|name| released[name].as_str());
    let reply = sandbox.ok([&["resume", "--rerun"], &ids[..]].concat());
    assert_eq!(reply["resumed"], json!([]));
    for message in column(&reply["skipped"], "message") {
        assert!(message.contains("an earlier release"), "{reply:#}");
    }
    assert_eq!(reply["skipped"].as_array().unwrap().len(), ids.len());
}

#[test]
fn a_confined_command_is_resumed_under_the_same_policy() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let profile = crate::mcp::sandbox::profile(&sandbox, "write");
    let mut client = crate::mcp::sandbox::codex(&sandbox, profile.clone());
    let id = client.launch("run", json!({"argv": ["echo", "inside"], "pool": "p"}));
    sandbox.kill_owner(&id);
    sandbox.ok(["resume", &id]);
    sandbox.open("slot");
    assert_eq!(super::answer(&sandbox.ok(["await", &id, "--follow"])), "inside\n");
    let applied: serde_json::Value = sandbox.read("policy").parse().unwrap();
    assert_eq!(applied["permissionProfile"], profile);
}

#[test]
fn work_that_was_launched_inside_a_sandbox_is_not_resumed_outside_it() {
    let sandbox = Sandbox::new();
    block_the_pool(&sandbox);
    let id = lost_in_the_queue(&sandbox, "", "true");
    // A real sandbox needs the right to create namespaces, so the record is given its mark by hand.
    let marked = sandbox.journal().write(|transaction| {
        let mut work = transaction.execution(id.parse().unwrap())?;
        work.sandbox = Some("codex".parse().unwrap());
        transaction.put(&work)
    });
    marked.unwrap();
    assert_eq!(why_skipped(&sandbox.ok(["resume", "--all"]), &id), "sandbox");
}
