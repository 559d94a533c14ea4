//! `.worktreeinclude`: which ignored files a new worktree gets.

use std::fs::File;

use serde_json::json;

use super::{is_empty, launch, path, project, run, side_directory};
use crate::support::Sandbox;

const LIST_IGNORED: &str = "git ls-files --others";

fn with_ignored_files(patterns: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = project();
    sandbox.shell(
        "printf '%s\\n' .env '*.key' build/ '*.link' .worktreeinclude >> .gitignore
        git commit -qam Ignore; mkdir -p build/deep
        echo secret > .env; chmod 600 .env; echo key > src/a.key; echo key > :b.key
        echo 'echo built' > build/deep/tool; chmod +x build/deep/tool; touch build/junk other.log",
    );
    sandbox.write("project/.worktreeinclude", patterns);
    sandbox
}

#[track_caller]
fn printed(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox, "--worktree --content", script).run().success().text()
}

#[test]
fn files_that_match_and_are_ignored_are_copied_however_the_list_was_saved() {
    let clean = ".env\n*.key\n!src/*.key\nbuild/deep/\nuntracked\nnotes\n";
    let commented = format!("# What the tests need\n\n{clean}");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let sandbox = with_ignored_files("");
    sandbox.shell("touch untracked; echo uncommitted >> notes");
    for saved in [clean.into(), commented.into_bytes(), windows.into_bytes(), utf16] {
        sandbox.write("project/.worktreeinclude", saved);
        let script =
            format!("{LIST_IGNORED}; cat .env notes; build/deep/tool; ls -l .env | cut -c-10");
        assert_eq!(
            printed(&sandbox, &script),
            ".env\n:b.key\nbuild/deep/tool\nsecret\nfirst\nbuilt\n-rw-------\n"
        );
    }
}

#[test]
fn copies_are_no_changes_and_are_not_the_users_files() {
    let sandbox = with_ignored_files(".env\n");
    let untouched = run(&sandbox, "--worktree", "cat .env").run().result();
    assert!(untouched["workspace"]["removed"] == true && !path(&untouched).exists());

    let edited = run(&sandbox, "--worktree", "echo more >> .env").run().result();
    assert_eq!(edited["workspace"]["changed_count"], 0);
    assert_eq!(
        sandbox.shell("cat .env; grep -rl more ~/.local --include .env | wc -l | tr -d ' '"),
        "secret\n1\n"
    );
    assert_eq!(sandbox.ok(["inbox"])["changes"], json!([]));

    let exposed = run(&sandbox, "--worktree", "rm .gitignore").run().result();
    assert_eq!(exposed["workspace"]["changed_files"], json!([".gitignore"]));
}

#[test]
fn a_link_out_of_the_repository_is_named_and_neither_followed_nor_copied() {
    let sandbox = with_ignored_files("*.link\nlocal\n");
    sandbox.write("private/key", "private");
    sandbox.shell(
        "ln -s ~/private/key absolute.link; ln -s ../private relative.link
        ln -s \"$PWD/notes\" checkout.link; ln -s ../notes src/inner.link
        touch local; echo local >> .gitignore",
    );
    let ran =
        run(&sandbox, "--worktree", &format!("{LIST_IGNORED}; readlink src/inner.link")).run();
    let done = ran.result();
    assert_eq!(done["outcome"]["content"]["text"], "src/inner.link\n../notes\n");
    assert!(ran.warnings().contains(&"worktreeinclude_incomplete".into()));
    let said = done["workspace"]["not_included"].as_str().unwrap();
    for name in ["absolute.link (it is a link", "relative.link", "checkout.link", "local (no comm"]
    {
        assert!(said.contains(name), "{said}");
    }
}

#[test]
fn too_much_to_copy_or_a_list_that_is_no_text_is_refused_before_anything_starts() {
    let sandbox = with_ignored_files(".env\nbuild\n");
    let holder = launch(&sandbox, "--max-parallel 1", "gate go");
    let queued = launch(&sandbox, "--worktree --max-parallel 1", "touch ~/ran");
    File::create(sandbox.path("project/build/huge")).unwrap().set_len(3 << 30).unwrap();
    let refused = run(&sandbox, "--detach --worktree", "true").run();
    let error = refused.error(2, "worktreeinclude_too_large");
    let message = error["message"].as_str().unwrap();
    assert!(message.contains("3.0 GiB") && message.contains("for build"), "{message}");

    // The files grew after this one had been admitted.
    sandbox.open("go");
    sandbox.wait_for_end(&holder);
    assert_eq!(sandbox.wait_for_end(&queued)["state"], "failed");
    assert!(!sandbox.path("ran").exists());
    assert_eq!(sandbox.shell("git branch; git worktree list | wc -l | tr -d ' '"), "* main\n1\n");
    crate::support::wait_until("it is swept", || is_empty(&side_directory(&sandbox, "worktrees")));

    for make in ["printf '\\377\\0' >", "mkfifo", "mkdir"] {
        sandbox.shell(&format!("rm .worktreeinclude; {make} .worktreeinclude"));
        run(&sandbox, "--worktree", "true").run().error(2, "worktreeinclude_unreadable");
    }
}

#[test]
fn without_the_list_git_is_asked_nothing_about_it() {
    let sandbox = with_ignored_files(".env\n");
    let git = sandbox.shell("command -v git");
    sandbox.script("git", &format!("echo \"$*\" >> ~/git.log; exec {} \"$@\"", git.trim()));
    let has_asked = || {
        sandbox.write("git.log", "");
        run(&sandbox, "--worktree", "true").run().success();
        sandbox.read("git.log").contains("--exclude-from")
    };
    assert!(has_asked());
    sandbox.shell("rm .worktreeinclude");
    assert!(!has_asked());
}
