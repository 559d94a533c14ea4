//! What an agent says about its model, in either of the protocol's two ways.

use crate::json::{Any, List, Text, shapes};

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
        options: List<Choice<'a>>,
    }

    /// One value of an option, or a group of them.
    struct Choice<'a> {
        value: Text,
        name: Text,
        options: List<Any>,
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

    /// Whether the current model is what `wanted` is short for, as `claude-opus-5` is for `opus`.
    /// The id of a model that the agent offers is short for no other.
    pub fn has_resolved(&self, wanted: &str) -> bool {
        let Some(option) = self.model_option() else { return false };
        let current: Option<String> = option.current_value.short();
        let mut is_offered = false;
        let mut fits = false;
        let mut consider = |choice: Choice| {
            let Some(id) = choice.value.short() else { return };
            is_offered |= id == wanted;
            if current.as_ref() == Some(&id) {
                fits = [id].into_iter().chain(choice.name.short()).any(|it| is_within(wanted, &it));
            }
        };
        option.options.for_each(|choice| {
            choice.options.cast::<List<Choice>>().for_each(&mut consider);
            consider(choice);
        });
        fits && !is_offered
    }

    /// The id to give `session/set_config_option`.
    pub fn model_option_id(&self) -> Option<&'a str> {
        self.model_option()?.id.get()
    }

    /// Whether `session/set_model`, the older way, offers exactly this model.
    pub fn lists(&self, wanted: &str) -> bool {
        let models = self.models.or_default().available_models;
        models.any(|model| model.model_id.short().as_deref() == Some(wanted))
    }

    fn model_option(&self) -> Option<ConfigOption<'a>> {
        self.config_options
            .find_map(|it| (it.id.is("model") || it.category.is("model")).then_some(it))
    }
}

/// Whether the words of `short` stand together in `name`, whatever their case and punctuation.
fn is_within(short: &str, name: &str) -> bool {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|character: char| !character.is_alphanumeric());
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let short: Vec<String> = words(short);
    !short.is_empty() && words(name).windows(short.len()).any(|part| part == short)
}
