//! A patch is exact, or there is none, and `apply` takes all of it or nothing: random repositories,
//! under random edits.
//!
//! The oracle is the disk. It never asks agentctl or Git what has changed.

#[cfg(target_os = "linux")]
mod applying;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{path, project, turn};

/// `a` is both a file and a directory, so that edits turn the one into the other.
const PATHS: [&str; 13] = [
    "notes",
    "a",
    "a/x",
    "a/b/y",
    "src/old",
    "src/sp ace",
    "src/néw",
    "far/away",
    "build.log",
    "out/file",
    "text.rot",
    "book.nb",
    "dos.bat",
];

/// `put FILE` clears the way for a file, and writes its stdin there. `link` makes a link instead.
const TOOLS: &str = r#"
clear() {
    above=$(dirname "$1")
    while [ "$above" != . ]; do
        if [ -L "$above" ] || [ -f "$above" ]; then rm "$above"; fi
        above=$(dirname "$above")
    done
    mkdir -p "$(dirname "$1")"
    rm -rf "$1"
}
put() { clear "$1"; cat > "$1"; }
link() { clear "$1"; ln -s nowhere "$1"; }
plain() { [ -f "$1" ] && [ ! -L "$1" ]; }
"#;

const FURNISH: &str = r"
git config filter.rot.clean 'tr a-z n-za-m' && git config filter.rot.smudge 'tr a-z n-za-m'
git config filter.strip.clean 'sed /^output/d'
printf '*.rot filter=rot\n*.nb filter=strip\n*.bat eol=crlf\n' > .gitattributes
echo out/ >> .gitignore
git clone -q . ../library && git -c protocol.file.allow=always submodule -q add $HOME/library sub
";

#[derive(Debug, Clone)]
struct Case {
    committed: Vec<String>,
    uncommitted: Vec<String>,
    work: Vec<String>,
    is_sparse: bool,
    has_worktree: bool,
}

/// A shell command that changes files.
fn file_edit() -> impl Strategy<Value = String> {
    (select(&PATHS), select(&PATHS), 0..9, 0..1000).prop_map(|(path, other, kind, number)| match kind {
        0 | 1 => format!("printf 'line {number}\\r\\nsame\\r\\n' | put '{path}'"),
        2 => format!("printf 'line {number}\\nno newline' | put '{path}'"),
        3 => format!("printf '\\0\\377{number}' | put '{path}'"),
        4 => format!("if plain '{path}'; then echo output {number} >> '{path}'; fi"),
        5 => format!("if plain '{path}'; then chmod +x '{path}'; fi"),
        6 => format!("link '{path}'"),
        7 => format!("if plain '{path}'; then mv '{path}' ~/moving; clear '{other}'; mv ~/moving '{other}'; fi"),
        _ => format!("rm -rf '{path}' 2> /dev/null || true"),
    })
}

/// The same, or one that changes only what Git knows.
fn edit() -> impl Strategy<Value = String> {
    let git = (select(&PATHS), 0..8).prop_map(|(path, kind)| match kind {
        0 => "git add -A".into(),
        1 => "git add -A; git commit -qm Work".into(),
        2 => format!("git add -f '{path}'"),
        3 => format!("git rm -q --cached '{path}'"),
        4 => format!("git update-index --assume-unchanged '{path}'"),
        5 => format!("echo '/{path}' >> .gitignore"),
        6 => "echo '!*.log' >> .gitignore".into(),
        _ => "echo more >> sub/notes".to_owned(),
    });
    prop_oneof![3 => file_edit(), 1 => git.prop_map(|it| format!("({it}) > /dev/null 2>&1 || true"))]
}

fn case() -> impl Strategy<Value = Case> {
    use proptest::collection::vec;
    let edits = (vec(file_edit(), 4..14), vec(edit(), 0..5), vec(edit(), 1..10));
    (edits, prop::bool::weighted(0.25), any::<bool>()).prop_map(
        |((committed, uncommitted, work), is_sparse, has_worktree)| Case {
            committed,
            uncommitted,
            work,
            is_sparse,
            has_worktree,
        },
    )
}

/// Each file's kind and bytes, by its path from `top`. Git's own files are left out.
fn files(top: &Path) -> BTreeMap<String, (&'static str, Vec<u8>)> {
    let mut found = BTreeMap::new();
    let mut directories = vec![top.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            let (path, metadata) = (entry.path(), entry.metadata().unwrap());
            let name = path.strip_prefix(top).unwrap().to_str().unwrap().to_owned();
            if entry.file_name() == ".git" {
                continue;
            } else if metadata.is_dir() {
                directories.push(path);
            } else if metadata.is_symlink() {
                found.insert(
                    name,
                    ("link", fs::read_link(path).unwrap().as_os_str().as_bytes().into()),
                );
            } else {
                let kind =
                    if metadata.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
                found.insert(name, (kind, fs::read(path).unwrap()));
            }
        }
    }
    found
}

fn check(case: &Case) {
    let sandbox = project();
    let script = |edits: &[String]| format!("{TOOLS}\n{}\n", edits.join("\n"));
    let sparse = if case.is_sparse { "git sparse-checkout set a src" } else { "" };
    sandbox.shell(&format!(
        "{FURNISH}{}git add -A; git commit -qm Start\n{sparse}{}",
        script(&case.committed),
        script(&case.uncommitted)
    ));
    // The work itself copies the files as it finds them, and notes what it leaves of the user's.
    let fingerprint = "(cd ~/project && find . -path ./.git -prune -o -type f -exec cksum {} + | sort; cksum .git/index)";
    let before = sandbox.shell(fingerprint);
    let work = format!(
        "cp -a . ~/start; {fingerprint} > ~/at-start{}{fingerprint} > ~/at-end",
        script(&case.work)
    );
    let done = turn(&sandbox, if case.has_worktree { "--worktree" } else { "" }, &work);
    let id = done["id"].as_str().unwrap();
    let reply = sandbox.ok(["diff", id, "--json"]);
    sandbox.write("patch", &sandbox.run(["diff", id]).success().stdout);
    assert_eq!(sandbox.read("at-start"), before, "the user's files changed before the work");
    assert_eq!(sandbox.shell(fingerprint), sandbox.read("at-end"), "they changed after it");
    if done["workspace"]["removed"] == true {
        let copy = sandbox.shell(&format!(
            "git worktree add -q --detach ~/again && cd ~/again && {work} && pwd",
            work = script(&case.work).trim_end()
        ));
        let mut kept = sandbox.path("start");
        // A worktree whose only new files are ignored ones is set aside, and can be had back.
        if done["workspace"]["set_aside"] == true {
            sandbox.ok(["data", "restore", id]);
            kept = done["workspace"]["path"].as_str().unwrap().into();
        }
        assert_eq!(files(copy.trim().as_ref()), files(&kept), "work was deleted");
        return;
    }

    let start = files(&sandbox.path("start"));
    let in_start =
        "cd ~/start && export GIT_DIR=~/project/.git GIT_WORK_TREE=$PWD GIT_INDEX_FILE=~/no-index";
    let ignored = |place: &str, path: &str| {
        let script = format!("{place} && git check-ignore -q --no-index '{path}'");
        sandbox.program("sh", ["-c", &script]).run().code == 0
    };
    sandbox.shell(&format!(
        "cp -a ~/start ~/original && {in_start} && {{ [ ! -s ~/patch ] || git apply ~/patch; }}"
    ));
    let (patched, end) = (files(&sandbox.path("start")), files(path(&done)));

    let named: Vec<String> =
        serde_json::from_value(reply["workspace"]["not_in_diff"].clone()).unwrap_or_default();
    let is_named = |path: &str| named.iter().any(|name| Path::new(path).starts_with(name));
    let in_original = in_start.replace("~/start", "~/original");
    let in_end = in_start.replace("~/start", path(&done).to_str().unwrap());
    for file in BTreeSet::from_iter(start.keys().chain(patched.keys()).chain(end.keys())) {
        if patched.get(file) == end.get(file) || is_named(file) {
            continue;
        }
        assert_eq!(patched.get(file), start.get(file), "the patch invents a change to {file}");
        let was_ignored = !start.contains_key(file) || ignored(&in_original, file);
        let is_ignored = !end.contains_key(file) || ignored(&in_end, file);
        assert!(was_ignored && is_ignored, "{file} is neither in the patch nor named: {reply:#}");
    }
    for name in &named {
        let differs =
            |file: &String| Path::new(file).starts_with(name) && start.get(file) != end.get(file);
        let was_written = case.work.iter().any(|edit| edit.contains(name.as_str()));
        assert!(
            was_written || start.keys().chain(end.keys()).any(differs),
            "{name} is named for nothing"
        );
    }
}

fn check_many(cases: u32, seed: u64) {
    check_each(cases, seed, case(), check);
}

fn check_each<S: Strategy>(cases: u32, seed: u64, strategy: S, check: impl Fn(&S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: 60,
        failure_persistence: None,
        ..Config::default()
    };
    let checked = TestRunner::new(config).run(&strategy, |case| {
        check(&case);
        Ok(())
    });
    checked.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_patch_gives_the_final_files_or_names_what_it_leaves_out() {
    check_many(30, 1);
}

#[test]
#[ignore = "takes a minute"]
fn exhaustive_patches_give_the_final_files_or_name_what_they_leave_out() {
    check_many(150, 2);
}
