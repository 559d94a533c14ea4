//! The optional config file: where it is, and which of its profiles is in force.

pub mod duration;
mod parse;
mod schema;

use std::fs::File;
use std::path::{Path, PathBuf};

use self::parse::{Invalid, Unknown};
pub use self::schema::{
    Adapter, Config, Delegation, Host, JournalSettings, Limits, Multica, Pool, Profile, Retention,
};
use crate::call::environment::Environment;
use crate::call::error::{Error, PathError, Result};
use crate::call::input;
use crate::documents::Warning;

pub const CONFIG_VARIABLE: &str = "AGENTCTL_CONFIG";
pub const PROFILE_VARIABLE: &str = "AGENTCTL_PROFILE";
const DEFAULT_PROFILE: &str = "default";
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The config and profile that the user named, if any.
#[derive(Debug, Clone)]
pub struct ConfigSource {
    given: Option<PathBuf>,
    default: Option<PathBuf>,
    pub profile: Option<String>,
}

/// The config, as it applies to this command.
#[derive(Debug, Default)]
pub struct Settings {
    pub config: Config,
    pub profile: Profile,
    pub warnings: Vec<Warning>,
}

impl ConfigSource {
    pub(crate) fn new(
        flag: Option<PathBuf>,
        profile: Option<String>,
        environment: &Environment,
    ) -> Result<Self, PathError> {
        // An inherited profile belongs to the inherited config.
        let inherited =
            || if flag.is_none() { environment.variable(PROFILE_VARIABLE) } else { None };
        let profile = profile.or_else(inherited);
        let given = flag.or_else(|| environment.path(CONFIG_VARIABLE));
        let given = given.map(|path| environment.printable_path(&path, "config")).transpose()?;
        let directory = environment.xdg_directory("XDG_CONFIG_HOME", ".config");
        Ok(Self { given, default: directory.map(|it| it.join("config.json")), profile })
    }

    /// The default profile of this file.
    pub(crate) fn of_file(path: PathBuf) -> Self {
        Self { given: Some(path), default: None, profile: None }
    }

    /// The file in force. One that was named must exist; the default need not.
    pub fn path(&self) -> Option<&Path> {
        let default = || self.default.as_deref().filter(|path| path.symlink_metadata().is_ok());
        self.given.as_deref().or_else(default)
    }

    /// The flags that name the same config and profile to another process.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let config = self.given.iter().map(|path| ["--config".into(), path.display().to_string()]);
        let profile = self.profile.iter().map(|name| ["--profile".into(), name.clone()]);
        config.chain(profile).flatten()
    }

    pub fn load(&self) -> Result<Settings> {
        let (mut config, warnings) = self.path().map(read).transpose()?.unwrap_or_default();
        let name = self.profile.as_ref().or(config.default_profile.as_ref());
        let name = name.map_or(DEFAULT_PROFILE, String::as_str);
        let profile = match config.profiles.remove(name) {
            Some(profile) => profile,
            None if name == DEFAULT_PROFILE => Profile::default(),
            None => {
                return Err(Error::ProfileUnknown {
                    name: name.into(),
                    known: config.profiles.into_keys().collect(),
                });
            }
        };
        Ok(Settings { config, profile, warnings })
    }
}

fn read(path: &Path) -> Result<(Config, Vec<Warning>)> {
    let text = (File::open(path).and_then(|file| input::read_limited(file, MAX_CONFIG_BYTES)))
        .and_then(input::decode)
        .map_err(|cause| Error::ConfigUnreadable { path: path.into(), cause })?;
    let (config, unknown) = parse::parse(&text).map_err(|Invalid { key, line, problem }| {
        let place = [line.map(|line| format!("line {line}")), key.clone(), Some(problem)];
        let problem = place.into_iter().flatten().collect::<Vec<_>>().join(": ");
        Error::ConfigInvalid { path: path.into(), key, line, problem }
    })?;
    let warn = |Unknown { key, nearest }| {
        let hint = nearest.iter().map(|nearest| format!(" The nearest is {nearest}."));
        let path = path.display();
        let hint = hint.collect::<String>();
        let message = format!("config {path}: {key} is not a known key, and is ignored.{hint}");
        Warning::new("config_unknown_key", message).detail("key", key).detail("nearest", nearest)
    };
    Ok((config, unknown.into_iter().map(warn).collect()))
}
