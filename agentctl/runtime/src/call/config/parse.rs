//! Reads the config's text: JSON with comments and trailing commas.

use serde_json::Value;

use super::Config;

/// Editors use this key to find the schema.
const SCHEMA_KEY: &str = "$schema";
/// Stands for a name that the user chooses, in the path of a key.
const ANY_NAME: &str = "<name>";
/// The similarity score of the right key in the wrong place. A one-letter typo scores higher.
const MISPLACED: f64 = 0.9;

/// A key that nothing reads.
#[derive(Debug)]
pub struct Unknown {
    pub key: String,
    pub nearest: Option<String>,
}

/// What is wrong with the text, and where.
#[derive(Debug)]
pub struct Invalid {
    pub key: Option<String>,
    pub line: Option<usize>,
    pub problem: String,
}

pub fn parse(text: &str) -> Result<(Config, Vec<Unknown>), Invalid> {
    let whole = |problem: &str| Invalid { key: None, line: None, problem: problem.into() };
    let text = plain_json(text).ok_or_else(|| whole("it has a stray / or an unclosed comment"))?;
    match text.trim_start().chars().next() {
        None => return Ok(Default::default()),
        // serde would read a list as the keys in their order.
        Some('[') => return Err(whole("it is a list, and must be an object")),
        Some(_) => {}
    }
    let mut ignored = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| ignored.push(segments(&path));
    let mut json = serde_json::Deserializer::from_str(&text);
    let config =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note))
            .map_err(|error| {
                let named = error.inner().is_data() && error.path().iter().next().is_some();
                Invalid::new(named.then(|| error.path().to_string()), error.inner())
            })?;
    json.end().map_err(|error| Invalid::new(None, &error))?;

    ignored.retain(|path| path != &[SCHEMA_KEY]);
    let known = if ignored.is_empty() { Vec::new() } else { known_keys() };
    let unknown = |path: &Vec<_>| Unknown { key: path.join("."), nearest: nearest(path, &known) };
    Ok((config, ignored.iter().map(unknown).collect()))
}

/// Blanks out comments and trailing commas. Every line keeps its number.
fn plain_json(text: &str) -> Option<String> {
    // The appended `0` is a sentinel: it is blanked out only if a comment is never closed.
    let mut bytes = format!("{text}\n0").into_bytes();
    json_strip_comments::strip_slice(&mut bytes).ok()?;
    bytes.pop().filter(|&last| last == b'0')?;
    bytes.pop();
    // The crate also blanks the line breaks inside a block comment.
    text.match_indices('\n').for_each(|(at, _)| bytes[at] = b'\n');
    String::from_utf8(bytes).ok()
}

impl Invalid {
    fn new(key: Option<String>, error: &serde_json::Error) -> Self {
        let place = format!(" at line {} column {}", error.line(), error.column());
        let mut problem = error.to_string().trim_end_matches(&place).to_owned();
        // A Rust type's name means nothing to the person who wrote the file.
        if let Some((found, _)) = problem.split_once("expected struct ") {
            problem = format!("{found}expected an object");
        }
        let problem = problem.replace("a nonzero u32", "a whole number above 0");
        Self { key, line: Some(error.line()), problem: problem.replace("u32", "a whole number") }
    }
}

fn segments(path: &serde_ignored::Path<'_>) -> Vec<String> {
    use serde_ignored::Path;
    match path {
        Path::Root => Vec::new(),
        Path::Map { parent, key } => [segments(parent), vec![key.clone()]].concat(),
        Path::Seq { parent, .. }
        | Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => segments(parent),
    }
}

/// The path of every key that the config's schema has.
fn known_keys() -> Vec<Vec<String>> {
    fn visit(root: &Value, schema: &Value, path: &[String], keys: &mut Vec<Vec<String>>) {
        let below = |name: &str| [path, &[name.into()]].concat();
        let values = |keyword| schema[keyword].as_object().into_iter().flatten();
        for (name, property) in values("properties") {
            keys.push(below(name));
            visit(root, property, &below(name), keys);
        }
        let named = values("patternProperties").map(|(_, entry)| entry);
        for entry in named.chain(schema.get("additionalProperties")) {
            visit(root, entry, &below(ANY_NAME), keys);
        }
        let target = schema["$ref"].as_str().and_then(|link| root.pointer(link.get(1..)?));
        for variant in schema["anyOf"].as_array().into_iter().flatten().chain(target) {
            visit(root, variant, path, keys);
        }
    }
    let root = schemars::schema_for!(Config).to_value();
    let mut keys = Vec::new();
    visit(&root, &root, &[], &mut keys);
    keys
}

/// The most similar of the keys that belong here, or the same key where it belongs.
fn nearest(path: &[String], known: &[Vec<String>]) -> Option<String> {
    let (typed, parents) = path.split_last()?;
    let candidate = |key: &Vec<String>| {
        let (name, above) = key.split_last()?;
        let is_here = above.len() == parents.len()
            && above.iter().zip(parents).all(|(known, given)| known == ANY_NAME || known == given);
        let score =
            if is_here { strsim::jaro_winkler(&typed.to_lowercase(), name) } else { MISPLACED };
        let full = [if is_here { parents } else { above }, std::slice::from_ref(name)].concat();
        (is_here || name == typed).then(|| (score, full.join(".")))
    };
    known.iter().filter_map(candidate).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, key)| key)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_key() {
        let manual = include_str!("../../../../../docs/config.md");
        let keys: Vec<_> = super::known_keys().iter().map(|key| key.join(".")).collect();
        assert!(keys.contains(&"profiles.<name>.adapters.<name>.executable".into()), "{keys:?}");
        for key in &keys {
            let is_leaf = !keys.iter().any(|other| other.starts_with(&format!("{key}.")));
            let short = key.trim_start_matches("profiles.<name>.");
            assert!(!is_leaf || manual.contains(&format!("| `{short}` |")), "document {key}");
        }
    }
}
