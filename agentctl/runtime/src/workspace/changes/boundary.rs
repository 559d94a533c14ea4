//! Which untracked files agentctl may look at. Tracked files are the project's, wherever they are.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use agentctl_harness::CLIS;
use agentctl_journal::internal::{Recipe, resolve};
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::workspace::disk::real;
use crate::workspace::git::Checkout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// It is not part of the project, so it is not even listed.
    Hidden,
    /// A change to it is named, but it is never opened.
    Named,
    Read,
}

/// All paths are relative to the top of the checkout.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Boundary {
    /// The work's directory. Nothing outside it is read.
    directory: PathBuf,
    /// Nothing outside this is listed. In a repository of dotfiles, the rest of the home is not
    /// the project, and would take minutes to list.
    pub listed: PathBuf,
    /// agentctl's state, and the homes of the agent CLIs.
    private: Vec<PathBuf>,
    /// The user's home, if the work's directory holds it. Its hidden entries are where keys are kept.
    home: Option<PathBuf>,
}

impl Boundary {
    pub fn new(call: &Call, checkout: &Checkout, recipe: Option<&Recipe>) -> Self {
        let inside = |path: PathBuf| {
            Some(real(&checkout.directory.join(path)).strip_prefix(&checkout.top).ok()?.to_owned())
        };
        let directory = inside(PathBuf::new()).unwrap_or_default();
        let variables = |name: &str| call.environment.get(name);
        let journal = call.journal();
        let state = [resolve(journal.path()), journal.side_files().root().into()];
        let cli_homes =
            CLIS.iter().filter_map(|it| (it.integration.as_ref()?.directory)(&variables));
        let stores = recipe.iter().flat_map(|it| it.store_variables.values().flatten());
        let stores = stores.map(PathBuf::from).filter(|it| it.is_absolute()).filter_map(inside);
        let mut private: Vec<_> = state.into_iter().chain(cli_homes).filter_map(inside).collect();
        // Such a variable may name a general place, such as the home, under which the CLI has its own.
        private.extend(stores.filter(|store| !directory.starts_with(store)));

        let home = call.environment.path("HOME").and_then(inside);
        let home = home.filter(|home| home.starts_with(&directory));
        if let Some(home) = &home {
            private.extend([".claude.json", "Library"].map(|name| home.join(name)));
        }
        let listed = if checkout.holds_home { directory.clone() } else { PathBuf::new() };
        Self { directory, listed, private, home }
    }

    pub fn reach(&self, path: &OsStr) -> Reach {
        let path = Path::new(path);
        if !path.starts_with(&self.listed) || self.hidden().any(|it| path.starts_with(it)) {
            return Reach::Hidden;
        }
        if let Some(in_home) = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok())
            && in_home.as_os_str().as_bytes().starts_with(b".")
        {
            return if in_home.components().count() > 1 { Reach::Hidden } else { Reach::Named };
        }
        let is_private = self.private.iter().any(|it| path.starts_with(it));
        if is_private || !path.starts_with(&self.directory) { Reach::Named } else { Reach::Read }
    }

    /// Work that runs inside a CLI's home, to edit its settings, still has its changes named.
    fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.private.iter().filter(|it| !self.directory.starts_with(it))
    }

    /// The flags that keep `git ls-files` from walking through what is hidden.
    pub fn exclusions(&self) -> Vec<OsString> {
        let named = self.hidden().map(|path| exclusion(path, ""));
        named.chain(self.home.iter().map(|home| exclusion(home, "/.*/"))).collect()
    }
}

/// A pattern for exactly `path`, and then `ending`.
pub(super) fn exclusion(path: &Path, ending: &str) -> OsString {
    let mut flag = b"--exclude=".to_vec();
    for part in path {
        flag.push(b'/');
        for &byte in part.as_bytes() {
            if b"*?[\\ ".contains(&byte) {
                flag.push(b'\\');
            }
            flag.push(byte);
        }
    }
    flag.extend(ending.bytes());
    OsString::from_vec(flag)
}
