//! Which work shares a usage limit: that of the same harness, model and account.
//!
//! No CLI says which account it uses. So the account is taken to be whatever chooses it: the place
//! where the CLI keeps its sign-in, and the variables that hold a key or name a provider.

use std::collections::BTreeMap;
use std::ffi::OsString;

use agentctl_harness::AgentCli;
use agentctl_journal::internal::{Digest, Execution};

use crate::call::caller::is_plain_command;
use crate::call::environment::Environment;

const VARIABLE_ENDINGS: [&str; 4] = ["_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN", "_BASE_URL"];
const VARIABLES: [&str; 6] = [
    "HOME",
    "AWS_PROFILE",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_PROJECT",
];

/// The first 32 bits of a digest. They tell a user's accounts apart, and are far too few to give
/// away a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Account(String);

impl Account {
    /// `None` for work that is no agent. `argv` is the command line of one that `run` has launched.
    pub(crate) fn of(work: &Execution, argv: &[OsString], caller: &Environment) -> Option<Self> {
        if is_plain_command(work) {
            return None;
        }
        let cli = AgentCli::named(work.adapter.as_str());
        let stores = cli.map_or(&[][..], |cli| cli.store_variables);
        let chooses_account = |name: &&str| {
            stores.contains(name)
                || VARIABLES.contains(name)
                || VARIABLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        };
        let names = caller.variables().keys().filter_map(|name| name.to_str());
        let mut variables: BTreeMap<_, _> =
            names.filter(chooses_account).map(|name| (name, caller.variable(name))).collect();
        let mut args: Vec<_> = argv.iter().filter_map(|arg| arg.to_str()).collect();
        let mut model = None;
        if let Some(recipe) = &work.recipe {
            // A later turn uses the store of the first, whatever its own caller has set.
            let frozen = recipe.store_variables.iter();
            variables.extend(frozen.map(|(name, value)| (name.as_str(), value.clone())));
            args.extend(recipe.launch_args.iter().chain(&recipe.args).map(String::as_str));
            model = recipe.model.as_deref();
        }
        variables.retain(|_, value| value.is_some());
        let facts = serde_json::json!([work.adapter, model.or(model_in(&args)), variables]);
        let digest = Digest::of(facts.to_string().as_bytes()).to_string();
        Some(Self(format!("{:.8}", digest.trim_start_matches("sha256:"))))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

fn model_in<'a>(args: &[&'a str]) -> Option<&'a str> {
    let after_flag = args.windows(2).find(|pair| matches!(pair[0], "--model" | "-m"));
    let joined = || args.iter().find_map(|arg| arg.strip_prefix("--model="));
    after_flag.map(|pair| pair[1]).or_else(joined)
}
