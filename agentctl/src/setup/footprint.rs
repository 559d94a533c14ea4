//! Adds to a settings file of the user's in a way that can be undone to the byte.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::json_text::{JsonText, Step};

/// What one file was like where setup has added to it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Footprint {
    /// Whether there was no such file.
    #[serde(skip_serializing_if = "Not::not")]
    pub is_created: bool,
    /// The file's text, if that was only white space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blank_text: Option<String>,
    /// The lists and objects that were there but empty, with the white space inside each.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    empty_containers: BTreeMap<String, String>,
    /// The permission rules that were not there.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub added_rules: BTreeSet<String>,
}

impl Footprint {
    /// Adds a member to the object at `keys`, or without a `name` an element to the list there.
    /// Whatever is missing on the way to it is created.
    pub(super) fn add(
        &mut self,
        settings: &mut JsonText,
        keys: &[&str],
        name: Option<&str>,
        value: Value,
    ) -> Result<(), String> {
        let container = Step::keys(keys);
        if let Some((key, outer_keys)) = keys.split_last()
            && !settings.has(&container)?
        {
            let new = name.map_or_else(|| json!([value]), |name| json!({name: value}));
            return self.add(settings, outer_keys, Some(key), new);
        }
        let inside = settings.inside(&container)?;
        if inside.trim().is_empty() {
            self.empty_containers.insert(keys.join("."), inside.into());
        }
        settings.append(&container, name, &value)
    }

    /// Takes `item` out of the container at `keys`. A container that has nothing left, not even a
    /// comment, goes too, unless it was there before.
    pub(super) fn remove(
        &self,
        settings: &mut JsonText,
        keys: &[&str],
        item: Step<'_>,
    ) -> Result<(), String> {
        let container = Step::keys(keys);
        let path = [&container[..], &[item]].concat();
        if settings.length(&container)? > 1 || settings.has_comment_around(&container, &path)? {
            return settings.remove(&path);
        }
        match (self.empty_containers.get(&keys.join(".")), keys.split_last()) {
            (Some(space), _) if space.trim().is_empty() => settings.set_inside(&container, space),
            (None, Some((key, outer_keys))) => self.remove(settings, outer_keys, Step::Key(key)),
            _ => settings.remove(&path),
        }
    }
}
