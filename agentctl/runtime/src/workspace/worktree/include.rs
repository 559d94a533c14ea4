//! Copies the ignored files that `.worktreeinclude` asks for, such as `.env`, into a new worktree.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use agentctl_journal::internal::{MAX_SUMMARY_BYTES, Workspace, is_disk_full};

use crate::call::error::{Error, NoWorktree, Result};
use crate::call::input::{decode, read_limited};
use crate::platform::{clone_file, open_without_links};
use crate::workspace::changes::Scan;
use crate::workspace::disk::{disk_has_room, real};
use crate::workspace::git::{Checkout, Writable};

const FILE_NAME: &str = ".worktreeinclude";
const MAX_PATTERN_BYTES: u64 = 1 << 20;
/// Every worktree of a fan-out gets its own copy, and most disks cannot share one between them.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 100_000;
const MAX_NAMED: usize = 5;

/// The files to copy from the checkout that a worktree is made from.
#[derive(Debug, Default)]
pub(super) struct Includes {
    top: PathBuf,
    /// Relative to `top`.
    paths: Vec<PathBuf>,
    bytes: u64,
    /// Each says what is not copied, and why.
    omissions: Vec<String>,
}

/// What has been put into a worktree.
#[derive(Debug, Default)]
pub(super) struct Copied {
    pub paths: Vec<PathBuf>,
    /// What was asked for and not copied.
    pub omitted: Option<String>,
}

impl Includes {
    /// Fails if there is too much to copy. Without the file, it costs one `stat` and runs no Git.
    pub fn find(scan: &Scan<'_>, worktree: &Workspace) -> Result<Self> {
        let Some(top) = worktree.made_from.as_deref().map(Path::new) else {
            return Ok(Self::default());
        };
        if fs::symlink_metadata(top.join(FILE_NAME)).is_err() {
            return Ok(Self::default());
        }
        let by_caller = Writable::by_caller_of(worktree);
        let source = Checkout::at(&scan.call.environment, top, by_caller, scan.limit)?;
        let mut includes = Self { top: source.top.clone(), ..Self::default() };
        let Some(patterns) = read_patterns(scan, &source, worktree)? else {
            let why = "a caller in a sandbox gets only a committed one";
            includes.omissions.push(format!("{FILE_NAME} was not used ({why})"));
            return Ok(includes);
        };
        let matches = scan.untracked_matching(&source, &patterns)?;
        includes.paths = scan.ignored_among(&source, matches.iter().map(PathBuf::as_path))?;
        includes.measure()?;
        Ok(includes)
    }

    fn measure(&mut self) -> Result<()> {
        // The bytes and the files under each entry of the top directory.
        let mut shares = BTreeMap::<_, (u64, usize)>::new();
        for path in &self.paths {
            let size = fs::symlink_metadata(self.top.join(path)).map_or(0, |file| file.len());
            self.bytes = self.bytes.saturating_add(size);
            let (bytes, files) = shares.entry(path.iter().next()).or_default();
            *bytes = bytes.saturating_add(size);
            *files += 1;
        }
        let (excess, largest) = if self.bytes > MAX_BYTES {
            let gibibytes = self.bytes as f64 / MAX_BYTES as f64;
            let largest = shares.iter().max_by_key(|(_, (bytes, _))| bytes);
            (format!("{gibibytes:.1} GiB, over the limit of 1 GiB"), largest)
        } else if self.paths.len() > MAX_FILES {
            let largest = shares.iter().max_by_key(|(_, (_, files))| files);
            (format!("{} files, over the limit of {MAX_FILES}", self.paths.len()), largest)
        } else {
            return Ok(());
        };
        let largest = largest.and_then(|(name, _)| *name).unwrap_or_default().display().to_string();
        let file = self.top.join(FILE_NAME);
        Err(Error::NoWorktree(NoWorktree::IncludesTooLarge { file, excess, largest }))
    }

    /// `open_target` gives the new checkout. It is not called if there is nothing to copy.
    pub fn copy_into(
        mut self,
        scan: &Scan<'_>,
        open_target: impl FnOnce() -> Result<Checkout>,
    ) -> Result<Copied> {
        let mut paths = Vec::new();
        if !self.paths.is_empty() {
            let target = open_target()?;
            let failed = |error| Error::system(&format!("copy what {FILE_NAME} lists"), error);
            if !disk_has_room(&target.top, self.bytes) {
                return Err(failed(io::Error::from(io::ErrorKind::StorageFull)));
            }
            for path in self.wanted_in(scan, &target)? {
                scan.limit.check().map_err(failed)?;
                match copy(&self.top, &path, &target.top) {
                    Ok(()) => paths.push(path),
                    Err(error) if is_disk_full(error.kind()) => return Err(failed(error)),
                    Err(error) => self.omit(&path, &error.to_string()),
                }
            }
        }
        Ok(Copied { paths, omitted: summarise(&self.omissions) })
    }

    /// The paths that are free in `target`, and that would be no change there.
    fn wanted_in(&mut self, scan: &Scan<'_>, target: &Checkout) -> Result<Vec<PathBuf>> {
        let mut free = Vec::new();
        for path in std::mem::take(&mut self.paths) {
            let place = target.top.join(&path);
            if place.parent().is_some_and(|parent| real(parent) != parent) {
                self.omit(&path, "its directory is a link in the worktree");
            } else if fs::symlink_metadata(place).is_err() {
                // Anything that is there already was checked out, or made by the user's hook.
                free.push(path);
            }
        }
        let ignored = scan.ignored_among(target, free.iter().map(PathBuf::as_path))?;
        let is_ignored: HashSet<_> = ignored.iter().collect();
        for path in free.iter().filter(|path| !is_ignored.contains(path)) {
            self.omit(path, "no committed rule ignores it, so the work could commit it");
        }
        Ok(ignored)
    }

    fn omit(&mut self, path: &Path, why: &str) {
        let name = path.to_string_lossy();
        let name = &name[..name.floor_char_boundary(MAX_SUMMARY_BYTES)];
        self.omissions.push(format!("{name} ({why})"));
    }
}

/// A sandboxed caller can write the file, and must not choose what is read outside its sandbox. So
/// it gets the committed one, and `None` if there is none.
fn read_patterns(
    scan: &Scan<'_>,
    source: &Checkout,
    worktree: &Workspace,
) -> Result<Option<String>> {
    let file = source.top.join(FILE_NAME);
    let bytes = if worktree.hooks_skipped {
        let refs = source.refs(&scan.call.environment, scan.limit);
        let Some(blob) = refs.resolve(&format!("HEAD:{FILE_NAME}")) else { return Ok(None) };
        read_limited(&refs.bytes(&["cat-file", "blob", blob.as_str()])?[..], MAX_PATTERN_BYTES)
    } else if file.is_file() {
        File::open(&file).and_then(|opened| read_limited(opened, MAX_PATTERN_BYTES))
    } else {
        // Opening a named pipe would wait for ever.
        Err(io::Error::other("it is not a regular file"))
    };
    bytes.and_then(decode).map(Some).map_err(|cause| {
        Error::NoWorktree(NoWorktree::IncludesUnreadable { file, cause: cause.to_string() })
    })
}

/// Copies a file, or makes the same link again. A link is never followed.
fn copy(from_top: &Path, path: &Path, to_top: &Path) -> io::Result<()> {
    let from = from_top.join(path);
    let to = to_top.join(path);
    let kind = fs::symlink_metadata(&from)?.file_type();
    if kind.is_dir() {
        return Err(io::Error::other("it is a repository of its own"));
    }
    let link = kind.is_symlink().then(|| fs::read_link(&from)).transpose()?;
    if let Some(link) = &link
        && !(stays_inside(path, link) && real(&from).starts_with(from_top))
    {
        return Err(io::Error::other("it is a link that would lead out of the worktree"));
    }
    fs::create_dir_all(to.parent().unwrap_or(to_top))?;
    match link {
        Some(link) => symlink(link, to),
        None => clone_file(&open_without_links(from_top, path)?, &to),
    }
}

/// Whether a link at `path` with this text names something under the same top, wherever that is.
fn stays_inside(path: &Path, link: &Path) -> bool {
    let start = path.components().count() - 1;
    let step = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    link.components().try_fold(start, step).is_some()
}

fn summarise(omissions: &[String]) -> Option<String> {
    match omissions.split_at_checked(MAX_NAMED) {
        _ if omissions.is_empty() => None,
        Some((named, rest @ [_, ..])) => {
            Some(format!("{} and {} more", named.join(", "), rest.len()))
        }
        _ => Some(omissions.join(", ")),
    }
}
