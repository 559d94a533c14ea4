//! Finds programs, this one included, as a shell would.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::call::environment::Environment;
use crate::call::error::{Error, Result};

pub const OWN_NAME: &str = "agentctl";
/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// Where the `agentctl` binary was when this process started.
#[derive(Debug, Clone)]
pub(crate) struct OwnProgram {
    /// The name by which it was reached. A package manager keeps such a link across an upgrade, and
    /// deletes the file that it led to.
    link: Option<PathBuf>,
    file: PathBuf,
}

impl OwnProgram {
    pub(crate) fn new(
        file: PathBuf,
        invoked_as: Option<PathBuf>,
        environment: &Environment,
    ) -> Self {
        let mut own = Self { link: None, file };
        let on_path = Programs { environment, own: &own }.on_path(OWN_NAME);
        let is_lasting = |path: &PathBuf| {
            path.is_absolute() && path.ends_with(OWN_NAME) && is_same_file(path, &own.file)
        };
        // A path through `..` would stop working when the caller's directory is removed.
        let invoked_as =
            invoked_as.filter(|path| !path.components().any(|part| part == Component::ParentDir));
        own.link = on_path.into_iter().chain(invoked_as).find(is_lasting);
        own
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Programs<'a> {
    pub(crate) environment: &'a Environment,
    pub(crate) own: &'a OwnProgram,
}

impl Programs<'_> {
    pub(crate) fn search_path(self) -> Vec<PathBuf> {
        env::split_paths(&self.environment.get("PATH").unwrap_or_else(|| DEFAULT_PATH.into()))
            .collect()
    }

    /// The first program of this name on `PATH`.
    pub fn on_path(self, name: impl AsRef<Path>) -> Option<PathBuf> {
        self.all_on_path(name.as_ref()).next()
    }

    /// Every program of this name on `PATH`, in order.
    pub fn all_on_path(self, name: &Path) -> impl Iterator<Item = PathBuf> {
        let candidates = self.search_path().into_iter().map(move |directory| directory.join(name));
        candidates.filter(move |path| is_executable(&self.environment.directory.join(path)))
    }

    /// The absolute path of `program`: searched on `PATH`, or if it has a slash, under `~/` or `base`.
    pub fn locate(self, program: &OsStr, base: &Path) -> Result<PathBuf> {
        let here = &self.environment.directory;
        let (found, problem) = if program.as_encoded_bytes().contains(&b'/') {
            let in_home =
                Path::new(program).strip_prefix("~").ok().zip(self.environment.path("HOME"));
            let path = here
                .join(in_home.map_or_else(|| base.join(program), |(rest, home)| home.join(rest)));
            let problem = if path.exists() {
                "is not an executable file: check its permissions"
            } else {
                "does not exist: check its path"
            };
            (Some(path).filter(|path| is_executable(path)), problem)
        } else if program == OWN_NAME {
            return Ok(self.own());
        } else {
            (
                self.on_path(program).map(|path| here.join(path)),
                "is not on PATH: install it, or give its path",
            )
        };
        let not_found =
            || Error::ProgramNotFound { program: program.into(), problem: problem.into() };
        found.and_then(|path| std::path::absolute(path).ok()).ok_or_else(not_found)
    }

    /// The path of the `agentctl` binary that is most likely to last. After an upgrade it leads to
    /// the new version.
    pub fn own(self) -> PathBuf {
        let OwnProgram { link, file } = self.own;
        let remaining = link.iter().chain([file]).find(|path| is_executable(path)).cloned();
        let moved = || self.on_path(OWN_NAME).filter(|path| path.is_absolute());
        remaining.or_else(moved).unwrap_or_else(|| file.clone())
    }

    /// Whether `path` leads to the `agentctl` binary.
    pub fn is_own(self, path: &Path) -> bool {
        is_same_file(path, &self.own())
    }

    /// What to type to run the `agentctl` binary from any directory.
    pub fn own_name(self) -> String {
        match self.on_path(OWN_NAME) {
            Some(found) if found.is_absolute() && self.is_own(&found) => OWN_NAME.into(),
            _ => self.own().display().to_string(),
        }
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let inode = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    inode(one).is_some_and(|one| inode(other) == Some(one))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// Where the running program is. If an upgrade has replaced it, this names the new file.
pub fn own_path() -> PathBuf {
    let path = env::current_exe().unwrap_or_else(|_| OWN_NAME.into());
    // Linux marks the path of a file that has been replaced.
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    replaced.map_or_else(|| path.clone(), PathBuf::from)
}
