//! The config file's keys.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use agentctl_guard::internal::DEFAULT_MAX_DEPTH;
use agentctl_journal::internal::Name;
use schemars::JsonSchema;
use serde::Deserialize;

/// agentctl's config file. Every key is optional.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    /// The profile to use without `--profile`; otherwise the one named `default`.
    pub default_profile: Option<String>,
    pub profiles: BTreeMap<String, Profile>,
    /// Settings for a pool, by the name that `--pool` is given.
    pub pools: BTreeMap<Name, Pool>,
    pub limits: Limits,
    pub journal: JournalSettings,
    pub notify: Notify,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notify {
    /// A program and its arguments. It is run when work needs attention, is paused by a usage limit,
    /// or ends with nobody to collect it, and gets the notification on stdin.
    pub command: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Profile {
    pub delegation: Delegation,
    /// Settings for a harness, by its name. A name that is not built in declares a new harness.
    pub adapters: BTreeMap<Name, Adapter>,
    /// Settings for another host, by the name that `--host` is given.
    pub hosts: BTreeMap<String, Host>,
    pub multica: Multica,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    /// Where agentctl is on that host, if not on its `PATH`: absolute, or relative to the home.
    pub executable: Option<String>,
}

/// How `dispatch` calls the `multica` CLI. What is left out is up to that CLI's own settings.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Multica {
    /// A name on `PATH`, or a path, relative to the config file. The default is `multica`.
    pub executable: Option<String>,
    /// Its `--profile`.
    pub profile: Option<String>,
    /// Its `--workspace-id`.
    pub workspace: Option<String>,
    /// Its `--server-url`.
    pub server: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Delegation {
    /// Whether a parent that leaves a child uncollected is resumed once. Read at its exit.
    pub child_exit_auto_continue: bool,
    /// How long that turn waits for the children to end. The default is `1h`, or `10m` for adopted
    /// work, and `0s` starts it at once. Read at the parent's exit.
    #[serde(deserialize_with = "crate::call::config::duration::deserialize_some")]
    #[schemars(with = "String", extend("default" = "1h"))]
    hold: Option<Duration>,
}

impl Default for Delegation {
    fn default() -> Self {
        Self { child_exit_auto_continue: true, hold: None }
    }
}

impl Delegation {
    /// How long a turn waits for children that were launched through agentctl.
    pub fn hold(&self) -> Duration {
        self.hold.unwrap_or(Duration::from_hours(1))
    }

    /// How long a turn waits for work that the agent started its own way. That is less by default,
    /// because nobody has said that such work is meant to end.
    pub fn hold_for_adopted(&self) -> Duration {
        self.hold.unwrap_or(Duration::from_mins(10))
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Adapter {
    /// The harness's program: a name on `PATH`, or a path, relative to the config file.
    pub executable: Option<String>,
    /// The arguments of a new turn. For a built-in harness they go before its own.
    pub args: Vec<String>,
    /// The arguments of a declared harness's resumed turn, with `{session}` for the session's id.
    pub resume_args: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// How deep launches may nest. The default is 16.
    max_depth: Option<NonZeroU32>,
    /// How many agents may run at once. The default is any number.
    pub max_running_agents: Option<NonZeroU32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pool {
    /// How many of its executions may run at once. The default is any number.
    pub max_parallel: Option<NonZeroU32>,
}

impl Limits {
    pub fn max_depth(&self) -> u32 {
        self.max_depth.map_or(DEFAULT_MAX_DEPTH, NonZeroU32::get)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JournalSettings {
    pub retention: Retention,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retention {
    /// Whether owners remove old work that has been collected.
    enabled: bool,
    /// How long a family is kept after the last of it was collected.
    days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { enabled: true, days: 30 }
    }
}

impl Retention {
    /// How long collected work is kept. `None` is for ever.
    pub fn period(&self) -> Option<Duration> {
        self.enabled.then(|| Duration::from_hours(24) * self.days)
    }
}
