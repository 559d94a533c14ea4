//! Prints the Markdown tables of docs/performance.md, a row at a time.

pub const MB: f64 = 1e6;

pub fn begin(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

/// Marks a figure that misses its target.
pub fn judged(figure: String, meets_target: bool) -> String {
    if meets_target { figure } else { format!("**{figure} (missed)**") }
}

/// A time, and its ratio to a yardstick.
pub fn time(millis: f64, (yardstick, unit): (f64, &str)) -> String {
    format!("{millis:.2} ms, {:.2} {unit}", millis / yardstick)
}

/// As [`time`], for a ratio that should be at most `limit`.
pub fn time_within(millis: f64, limit: f64, yardstick: (f64, &str)) -> String {
    judged(time(millis, yardstick), millis <= limit * yardstick.0)
}
