//! Rewords messages for a caller that has parameters, and no flags.

use super::tools::ALL;

/// The flags for which no parameter of the same name stands.
const OTHER_NAMES: [(&str, &str); 2] =
    [("--stderr", "`stream: stderr`"), ("--activity", "`stream: activity`")];

/// Replaces each flag that has a parameter. What stands in backticks or double quotes is somebody's
/// command or name, and stays as it is.
pub(super) fn with_parameters(message: &str) -> String {
    let mut reworded = String::new();
    let mut open_quote = None;
    let mut rest = message;
    while let Some(character) = rest.chars().next() {
        if open_quote.is_none() && rest.starts_with("--") {
            let end = rest.find(|it: char| !it.is_ascii_lowercase() && it != '-');
            let (flag, after) = rest.split_at(end.unwrap_or(rest.len()));
            reworded += &parameter_for(flag).unwrap_or_else(|| flag.into());
            rest = after;
            continue;
        }
        if open_quote == Some(character) {
            open_quote = None;
        } else if matches!(character, '`' | '"') {
            open_quote.get_or_insert(character);
        }
        reworded.push(character);
        rest = &rest[character.len_utf8()..];
    }
    reworded
}

fn parameter_for(flag: &str) -> Option<String> {
    if let Some((_, words)) = OTHER_NAMES.iter().find(|(other, _)| *other == flag) {
        return Some((*words).into());
    }
    let name = flag.strip_prefix("--")?.replace('-', "_");
    let mut parameters = ALL.iter().flat_map(|tool| tool.parameters).copied().flatten();
    parameters.any(|parameter| parameter.name == name).then(|| format!("`{name}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_agentctls_own_flags_are_reworded() {
        assert_eq!(
            with_parameters("`jest --force` ran past --timeout: give --no-verify, or --config"),
            "`jest --force` ran past `timeout`: give `no_verify`, or --config"
        );
    }
}
