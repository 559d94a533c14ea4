//! What an agent says about its model, in either of the protocol's two ways.

use crate::json::{List, Text, shapes};

shapes! {
    /// The result of opening a session, or of changing one of its options.
    #[serde(rename_all = "camelCase")]
    pub struct Settings<'a> {
        pub session_id: Text,
        config_options: List<ConfigOption<'a>>,
        models: Models<'a>,
    }

    #[serde(rename_all = "camelCase")]
    struct ConfigOption<'a> {
        id: &'a str,
        category: &'a str,
        current_value: Text,
    }

    #[serde(rename_all = "camelCase")]
    struct Models<'a> {
        current_model_id: Text,
        available_models: List<Model<'a>>,
    }

    #[serde(rename_all = "camelCase")]
    struct Model<'a> {
        model_id: Text,
    }
}

impl<'a> Settings<'a> {
    pub fn current_model(&self) -> Option<String> {
        match self.model_option() {
            Some(option) => option.current_value.short(),
            None => self.models.or_default().current_model_id.short(),
        }
    }

    /// The id to give `session/set_config_option`.
    pub fn model_option_id(&self) -> Option<&'a str> {
        self.model_option()?.id.get()
    }

    /// Whether `session/set_model`, the older way, offers exactly this model.
    pub fn lists(&self, wanted: &str) -> bool {
        let mut listed = false;
        self.models.or_default().available_models.for_each(|model| {
            listed |= model.model_id.short().as_deref() == Some(wanted);
        });
        listed
    }

    fn model_option(&self) -> Option<ConfigOption<'a>> {
        let mut found = None;
        self.config_options.for_each(|option| {
            if found.is_none() && (option.id.is("model") || option.category.is("model")) {
                found = Some(option);
            }
        });
        found
    }
}
