//! Keeps the layout of `docs/architecture.md`: imports point one way, and the runtime stays fit to
//! serve many calls in one process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

const CRATES: [&str; 5] = ["journal", "guard", "agentctl/harness", "agentctl/runtime", "agentctl"];

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Every file under `directory` with its code, without comments and unit tests.
fn sources(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().unwrap() == "tests" {
            continue;
        } else if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((path, code.join("\n")));
        }
    }
    found
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The first segment of the path at the start of `text`, or of each path in a `{…}` group.
fn first_segments(text: &str) -> Vec<&str> {
    let (mut segments, mut depth) = (Vec::new(), 0);
    if !text.starts_with('{') {
        return vec![first_word(text)];
    }
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (character, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => segments.push(first_word(&text[at + 1..])),
            _ => {}
        }
    }
    segments.into_iter().filter(|segment| !segment.is_empty()).collect()
}

/// Which top-level modules each one names. An item that the crate's root exports again counts for
/// the module that defines it.
fn imports(source: &Path) -> Imports {
    let root =
        ["lib.rs", "main.rs"].iter().find_map(|name| fs::read_to_string(source.join(name)).ok());
    let (root, mut exported_by) = (root.unwrap(), BTreeMap::new());
    for (module, items) in root.split("\npub use ").skip(1).filter_map(|rest| rest.split_once("::"))
    {
        exported_by.extend(first_segments(items).into_iter().map(|item| (item, module)));
    }
    let mut imports = Imports::new();
    for (path, code) in sources(source) {
        let path = path.strip_prefix(source).unwrap();
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let starts = ["crate::".into(), "super::".repeat(depth)];
        let named =
            starts.iter().flat_map(|start| code.split(start).skip(1)).flat_map(first_segments);
        let named = named.map(|name| *exported_by.get(name).unwrap_or(&name));
        imports
            .entry(module.into())
            .or_default()
            .extend(named.filter(|&name| name != module).map(Into::into));
    }
    imports
}

/// The modules that are part of a cycle or depend on one: those that remain after every module
/// that imports nothing has been removed, again and again.
fn in_cycles(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.values_mut().for_each(|named| named.retain(|name| left.contains(name)));
        imports.retain(|_, named| !named.is_empty());
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn the_top_level_modules_of_a_crate_import_each_other_in_no_cycle() {
    for name in CRATES {
        let imports = imports(&repository().join(name).join("src"));
        let is_known = |name: &String| imports.contains_key(name);
        let unknown: BTreeSet<_> =
            imports.values().flatten().filter(|name| !is_known(name)).collect();
        assert!(unknown.is_empty(), "{name}: import {unknown:?} from the module that defines it");
        assert_eq!(in_cycles(imports), Imports::new(), "{name} has an import cycle");
    }
}

#[test]
fn a_cycle_is_found_however_its_imports_are_written() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("c")).unwrap();
    for (path, code) in [
        ("lib.rs", "mod a;\npub use a::{One, Two};"),
        ("a.rs", "use crate::{b::{self, X}, leaf};"),
        ("b.rs", "fn f() { super::c::g() }"),
        ("c/inner.rs", "use crate::Two;"),
        ("leaf.rs", "/// See [`crate::a`]."),
    ] {
        fs::write(directory.path().join(path), code).unwrap();
    }
    assert_eq!(Vec::from_iter(in_cycles(imports(directory.path())).into_keys()), ["a", "b", "c"]);
}

#[test]
fn the_runtime_leaves_the_process_to_its_front_end() {
    let source = repository().join("agentctl/runtime/src");
    // The owner and the notifier are processes of their own.
    let rules: [(&[&str], &[&str]); 6] = [
        // The options of a launch declare their flags. Only a front end parses a command line.
        (&["clap"], &["task/options.rs"]),
        (
            &["print!", "println!", "io::stdout", "io::stderr", "process::exit", "low_level::exit"],
            &[],
        ),
        (&["env::var", "env::current_dir"], &["call/environment.rs"]),
        (
            &["::register", "Signals::new", "SigHandler", "_exit("],
            &["owner/", "platform/detach.rs"],
        ),
        (&["set_current_dir", "io::stdin"], &["owner/", "notify/notifier.rs"]),
        (&["Command::new"], &["call/environment.rs", "owner/", "platform/"]),
    ];
    for (path, code) in sources(&source) {
        let path = path.strip_prefix(&source).unwrap().to_str().unwrap();
        for (words, _) in
            rules.iter().filter(|(_, allowed)| !allowed.iter().any(|it| path.starts_with(it)))
        {
            assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in {path}");
        }
    }
}

/// Whether this code opens a write transaction of the journal, or is handed one.
fn has_write_transaction(code: &str) -> bool {
    // A long chain of calls is broken across lines.
    let code: String = code.split_whitespace().collect();
    let signs = [
        "journal().write(",
        "journal.write(",
        ".write(|",
        ".write(move|",
        ".write_by(",
        "Transaction",
    ];
    signs.iter().any(|sign| code.contains(sign))
}

#[test]
fn no_crate_above_the_guard_opens_a_write_transaction() {
    let writers = |directory: &str| {
        let mut files = sources(&repository().join(directory));
        files.retain(|(_, code)| has_write_transaction(code));
        Vec::from_iter(files.into_iter().map(|(path, _)| path))
    };
    assert!(!writers("guard/src").is_empty(), "the search no longer finds a transaction");
    let above =
        ["agentctl/src", "agentctl/runtime/src", "agentctl/harness/src"].map(writers).concat();
    assert!(above.is_empty(), "make each of these a named transition in the guard: {above:?}");
}
