//! Finds the settings that switch the guard off, in all the files that a CLI reads in this directory.

use std::path::PathBuf;

use agentctl_harness::{SettingsLayers, Switch};
use agentctl_runtime::Call;

use super::Finding;
use crate::setup::Guardable;

/// One settings file.
struct Layer {
    path: PathBuf,
    is_managed: bool,
}

/// A switch that is set, and the file that sets it.
struct Setting {
    key: String,
    layer: Layer,
}

pub(super) fn hooks_turned_off(call: &Call, cli: Guardable) -> Option<Finding> {
    let switches = cli.integration.layers.as_ref()?.hook_switches;
    let setting = switches.iter().find_map(|switch| find(call, cli, switch))?;
    let path = setting.layer.path.display();
    let key = &setting.key;
    let summary = format!("{path} turns the hooks off with {key}, so sessions here are unguarded");
    Some(Finding::problem(summary, setting.fix()))
}

pub(super) fn allow_list_ignored(call: &Call, cli: Guardable) -> Option<Finding> {
    let setting = find(call, cli, &cli.integration.allow_list.as_ref()?.switch)?;
    let path = setting.layer.path.display();
    let key = &setting.key;
    let summary = format!("{path} sets {key}, so a woken session may ask before it collects");
    Some(Finding::warning(summary, setting.fix()))
}

impl Setting {
    fn fix(&self) -> String {
        if self.layer.is_managed {
            format!("ask your administrator to change {}, or to adopt setup's entries", self.key)
        } else {
            format!("remove {} from it", self.key)
        }
    }
}

/// The last file that says anything about a switch decides.
fn find(call: &Call, cli: Guardable, switch: &Switch) -> Option<Setting> {
    let mut layers = layers(call, cli, cli.integration.layers.as_ref()?)?;
    layers.retain(|layer| layer.is_managed || !switch.is_managed);
    let (layer, is_off) = layers.into_iter().rev().find_map(|layer| {
        let settings = cli.parse_settings(&layer.path)?.ok()?;
        Some((layer, (switch.turns_off)(settings.pointer(switch.key)?)?))
    })?;
    is_off.then(|| Setting { key: switch.key[1..].replace('/', "."), layer })
}

fn layers(call: &Call, cli: Guardable, known: &SettingsLayers) -> Option<Vec<Layer>> {
    let directory = cli.directory(call).ok()?;
    let variables = |name: &str| call.environment.path(name).map(Into::into);
    let mut own = (known.defaults)(&variables, &directory);
    own.push(directory.join(cli.integration.file));
    // A session may start here, or at the top of the repository.
    let here = super::present_directory(call);
    let top = here.ancestors().find(|it| it.join(".git").exists());
    for project in top.into_iter().chain([here.as_path()]) {
        own.extend(known.project.iter().map(|file| project.join(file)));
    }
    let managed = known.managed_files(&variables, &directory).into_iter();
    let own = own.into_iter().map(|path| Layer { path, is_managed: false });
    Some(own.chain(managed.map(|path| Layer { path, is_managed: true })).collect())
}
