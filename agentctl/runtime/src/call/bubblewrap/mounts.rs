//! Turns a policy into the paths that are mounted over a read-only file system.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// A writable mount takes a file descriptor, of which a process often may have only 1,024.
const MAX_MOUNTS: usize = 900;
const MAX_SEARCHED_FILES: usize = 500_000;
/// How far below the project protected names are looked for. Claude Code looks as far.
const NAME_DEPTH: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// The one directory within which work may write. Its path has no links.
    pub project: PathBuf,
    /// What must not be written or made.
    pub protected: Vec<Place>,
    /// The ends of paths that must not be written, wherever they are near the top of the project.
    pub protected_names: Vec<String>,
    /// What must not be read either.
    pub hidden: Vec<Place>,
}

/// The paths under `base` that match `pattern`, with all that is in them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    base: PathBuf,
    pattern: String,
}

pub(super) struct Mounts {
    pub writable: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
}

impl Mounts {
    pub(super) fn of(policy: &Policy) -> io::Result<Self> {
        let hidden = find_all(&policy.hidden)?;
        let mut closed = find_all(&policy.protected)?;
        closed.extend(hidden.iter().cloned());
        closed.extend(policy.find_protected_names());
        closed.extend(Vec::from_iter(closed.iter().filter_map(|path| without_links(path))));

        let hidden = BTreeSet::from_iter(hidden.iter().filter_map(|path| path.canonicalize().ok()));
        let mut mounts = Self { writable: Vec::new(), hidden: Vec::from_iter(hidden) };
        // The order puts a directory just before its contents, which need no mount of their own.
        mounts.hidden.dedup_by(|path, earlier| path.starts_with(earlier));
        mounts.open(&policy.project, &closed);
        if mounts.writable.len() + mounts.hidden.len() > MAX_MOUNTS {
            return Err(io::Error::other(format!("it would take over {MAX_MOUNTS} mounts")));
        }
        Ok(mounts)
    }

    /// Makes `path` writable, apart from what is `closed`.
    ///
    /// A directory that leads to a closed path stays read-only, and its other entries are opened one
    /// by one. A mount on the closed path itself would not do: it needs a file to exist there, and
    /// it vanishes when an editor replaces that file.
    fn open(&mut self, path: &Path, closed: &BTreeSet<PathBuf>) {
        if path.ancestors().any(|it| closed.contains(it)) {
            return;
        }
        if !closed.iter().any(|it| it.starts_with(path)) {
            self.writable.push(path.into());
            return;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()) {
                self.open(&entry.path(), closed);
            }
        }
    }
}

impl Policy {
    fn find_protected_names(&self) -> impl Iterator<Item = PathBuf> {
        let walk = WalkDir::new(&self.project).min_depth(1).max_depth(NAME_DEPTH).into_iter();
        let entries = walk.filter_entry(|entry| entry.file_name() != "node_modules").flatten();
        let paths = entries.map(walkdir::DirEntry::into_path);
        paths.filter(|path| self.protected_names.iter().any(|name| path.ends_with(name)))
    }
}

impl Place {
    pub(crate) fn new(base: impl Into<PathBuf>, pattern: &str) -> Self {
        // The work starts in another directory than this process is in.
        let base = base.into();
        Self { base: std::path::absolute(&base).unwrap_or(base), pattern: pattern.into() }
    }

    /// A pattern with no wildcard names its path even if nothing is there.
    fn find(&self) -> io::Result<Vec<PathBuf>> {
        let has_wildcard = |text: &str| text.contains(['*', '?', '[']);
        let mut parts = Vec::from_iter(self.pattern.split('/').filter(|it| !it.is_empty()));
        parts.pop_if(|last| *last == "**");
        let mut searched = 0;
        let mut found = vec![self.base.clone()];
        for &part in &parts {
            if !has_wildcard(part) {
                found.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            let is_recursive = part == "**";
            let depths = if is_recursive { 0..=usize::MAX } else { 1..=1 };
            let walk = |top| WalkDir::new(top).min_depth(*depths.start()).max_depth(*depths.end());
            let pattern = glob::Pattern::new(&part.replace("**", "*")).ok();
            for entry in std::mem::take(&mut found).into_iter().flat_map(walk).flatten() {
                searched += 1;
                if searched > MAX_SEARCHED_FILES {
                    return Err(io::Error::other(format!(
                        "over {MAX_SEARCHED_FILES} files would have to be searched for {}",
                        self.pattern
                    )));
                }
                let name = entry.file_name().to_string_lossy();
                let matches = name == part || pattern.as_ref().is_some_and(|it| it.matches(&name));
                if matches && !(is_recursive && entry.file_type().is_file()) {
                    found.push(entry.into_path());
                }
            }
        }
        if parts.into_iter().any(has_wildcard) {
            found.retain(|path| path.exists());
        }
        Ok(found)
    }
}

fn find_all(places: &[Place]) -> io::Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    for place in places {
        found.extend(place.find()?);
    }
    Ok(found)
}

/// Where `path` really is, or would be if it were made.
fn without_links(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|existing| {
        let mut real = existing.canonicalize().ok()?;
        real.extend(path.strip_prefix(existing).ok()?);
        Some(real)
    })
}
