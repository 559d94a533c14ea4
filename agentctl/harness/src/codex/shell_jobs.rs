//! Recognises a command that leaves a job in the background with `&`.
//!
//! Codex kills a command's process group the moment that the command ends, so such a job dies even
//! under `nohup`. No event says so, and the model is not told. The command's text is the only sign.

/// Programs with which a script sees to its jobs before it ends.
const ENDS_JOBS: [&str; 5] = ["wait", "fg", "kill", "pkill", "killall"];

/// Whether `script` leaves a job for Codex to kill. Where no sandbox ends with the command, a job
/// `can_escape` through `setsid`, and the owner then adopts it.
pub fn leaves_job(script: &str, can_escape: bool) -> bool {
    let mut words = script.split(|it: char| it.is_whitespace() || "'\";&|()/".contains(it));
    let is_seen_to = words.any(|word| ENDS_JOBS.contains(&word) || can_escape && word == "setsid");
    !is_seen_to && has_background_operator(script)
}

/// Whether an `&` stands alone outside quotes, comments, arithmetic and here-documents. Text that
/// cannot be followed counts as having none.
fn has_background_operator(script: &str) -> bool {
    let mut rest = script;
    let mut previous = '\n';
    let mut in_double_quotes = false;
    let mut document_end = None;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = rest.strip_prefix(|_| true).unwrap_or_default(),
            '"' => in_double_quotes = !in_double_quotes,
            // A here-document may be inside double quotes, as in `"$(cat <<EOF`.
            '<' if previous == '<' && rest.starts_with('<') => rest = &rest[1..],
            '<' if previous == '<' => document_end = Some(delimiter(rest)),
            '\n' => {
                if let Some(end) = document_end.take() {
                    rest = after_line(rest, end);
                }
            }
            _ if in_double_quotes => {}
            '\'' => rest = after(rest, "'"),
            '(' if previous == '(' => rest = after(rest, "))"),
            '#' if previous.is_whitespace() => rest = rest.trim_start_matches(|it| it != '\n'),
            '&' if !"&<>|;".contains(previous) && !rest.starts_with(['&', '>']) => return true,
            _ => {}
        }
        previous = character;
    }
    false
}

/// The word that ends a here-document, given what follows its `<<`.
fn delimiter(text: &str) -> &str {
    let word = text.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    word.split(|it: char| it.is_whitespace() || "'\";&|<>)".contains(it)).next().unwrap_or_default()
}

fn after<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or("", |(_, rest)| rest)
}

fn after_line<'a>(mut text: &'a str, wanted: &str) -> &'a str {
    while let Some((line, rest)) = text.split_once('\n') {
        if line.trim() == wanted {
            return rest;
        }
        text = rest;
    }
    ""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_nothing_waits_for_is_left() {
        for script in [
            "nohup ./tests > log 2>&1 &",
            "cd app && npm test &> log & echo \"started $!\"",
            "(./tests &)",
            "cat > é.sh <<'EOF'\nit's\nEOF\nsh é.sh &",
            "grep x <<< text &",
        ] {
            assert!(leaves_job(script, true), "{script}");
        }
        assert!(leaves_job("setsid ./tests &", false));
    }

    #[test]
    fn other_ampersands_leave_nothing() {
        for script in [
            "make && make test 2>&1 |& tee log >&2",
            "make &> log",
            "a & b & wait",
            "./server & curl localhost; kill $!",
            "setsid ./tests &",
            r#"curl 'a?b&c' "d&e" f\&g # this & that"#,
            "echo $((6 & 7))",
            "cat > a.rs <<-EOF\nfn f(a: &str) {}\nEOF",
            "git commit -m \"$(cat <<'EOF'\nSay \"this & that\"\nEOF\n)\"",
            "echo 'never closed &",
            "\\",
        ] {
            assert!(!leaves_job(script, true), "{script}");
        }
    }
}
