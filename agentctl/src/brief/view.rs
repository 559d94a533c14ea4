//! Output as it is to be shown, with the way back to the offsets of the bytes that it was made from.

use std::ops::Range;

use super::terminal;

/// A shorter run of routine lines is not worth a line that says that it is left out.
const MIN_ROUTINE_RUN: usize = 10;
/// How the lines begin with which common tools say that a test or a request went well.
const ROUTINE_STARTS: [&str; 8] = [
    "--- PASS",
    "=== RUN ",
    "PASS ",
    "npm http cache ",
    "npm http fetch GET 200 ",
    "ok ",
    "✓ ",
    "✔ ",
];
const CARGO_STEPS: [&[u8]; 4] = [b"Checking", b"Compiling", b"Downloaded", b"Fresh"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Every byte counts, as in a patch or an agent's answer.
    Verbatim,
    /// As a terminal would leave it.
    Terminal,
    /// The same, and of a long run of routine lines only the first and the last.
    Digest,
}

#[derive(Debug)]
pub struct View {
    pub bytes: Vec<u8>,
    pub(super) style: Style,
    /// In order. From one to the next, the view and the output advance together.
    joints: Vec<Joint>,
}

/// A place at which the view falls out of step with the output.
#[derive(Debug, Clone, Copy)]
struct Joint {
    at: usize,
    offset: u64,
    /// How many routine lines are left out just before it.
    routine_lines: usize,
}

/// The routine lines that the view so far ends with.
#[derive(Default)]
struct RoutineRun {
    lines: usize,
    /// Where the second begins in the view.
    second_at: usize,
    /// Where the last begins in the view, and in the output.
    last_at: usize,
    last_offset: u64,
}

impl View {
    /// `output` is the part of some output that begins at `offset`.
    pub fn new(output: &[u8], offset: u64, style: Style) -> Self {
        let joints = vec![Joint { at: 0, offset, routine_lines: 0 }];
        if style == Style::Verbatim {
            return Self { bytes: output.into(), style, joints };
        }
        let mut view = Self { bytes: Vec::with_capacity(output.len()), style, joints };
        let mut run = RoutineRun::default();
        terminal::play(output, |start, text| {
            let mut offset = offset + start as u64;
            for line in text.split_inclusive(|&byte| byte == b'\n') {
                if style == Style::Digest && is_routine(line) {
                    run.add(view.bytes.len(), offset);
                } else if run.lines > 0 {
                    view.shorten(std::mem::take(&mut run));
                }
                view.join(offset);
                view.bytes.extend_from_slice(line);
                offset += line.len() as u64;
            }
        });
        view.shorten(run);
        view.join(offset + output.len() as u64);
        view
    }

    /// Notes that what is added next stands for the output from `offset` on.
    fn join(&mut self, offset: u64) {
        let at = self.bytes.len();
        if self.joints.last().is_none_or(|last| last.offset + (at - last.at) as u64 != offset) {
            self.joints.push(Joint { at, offset, routine_lines: 0 });
        }
    }

    fn shorten(&mut self, RoutineRun { lines, second_at, last_at, last_offset }: RoutineRun) {
        if lines >= MIN_ROUTINE_RUN {
            self.bytes.drain(second_at..last_at);
            self.joints.truncate(self.joints.partition_point(|joint| joint.at < second_at));
            self.joints.push(Joint {
                at: second_at,
                offset: last_offset,
                routine_lines: lines - 2,
            });
        }
    }

    /// The offset in the output of what is shown at `at`. Inside frames of several lines, it may be
    /// an earlier one.
    pub fn offset_of(&self, at: usize) -> u64 {
        let joint = self.joints[self.joints.partition_point(|joint| joint.at <= at) - 1];
        joint.offset + (at - joint.at) as u64
    }

    /// The places inside `range` at which routine lines are left out, each with their number.
    pub(super) fn routine_within(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let first = self.joints.partition_point(|joint| joint.at < range.start);
        let inside = self.joints[first..].iter().take_while(move |joint| joint.at < range.end);
        inside.filter(|joint| joint.routine_lines > 0).map(|joint| (joint.at, joint.routine_lines))
    }
}

impl RoutineRun {
    fn add(&mut self, at: usize, offset: u64) {
        self.lines += 1;
        if self.lines == 2 {
            self.second_at = at;
        }
        self.last_at = at;
        self.last_offset = offset;
    }
}

/// Whether a line only says that one more step or test went well.
pub(super) fn is_routine(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    // No routine line is this short, and many a long log has only such lines.
    line.len() > 7
        && (ROUTINE_STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
            || line.ends_with(b" ... ok")
            || is_cargo_step(line)
            || is_pytest_pass(line))
}

/// Such as `Compiling serde v1.0.1`. The first word alone would not do, because scripts print
/// lines such as `Checking host: FAILED`.
fn is_cargo_step(line: &[u8]) -> bool {
    let mut words = line.splitn(4, |&byte| byte == b' ');
    words.next().is_some_and(|step| CARGO_STEPS.contains(&step))
        && matches!(words.nth(1), Some([b'v', b'0'..=b'9', ..]))
        && words.next().is_none_or(|source| source.starts_with(b"(") && source.ends_with(b")"))
}

/// Such as `test_a.py::test_b PASSED   [ 10%]`.
fn is_pytest_pass(line: &[u8]) -> bool {
    let Some(rest) = line.strip_suffix(b"%]") else { return false };
    let start = rest.iter().rposition(|&byte| byte == b'[').unwrap_or(0);
    rest[..start].trim_ascii_end().ends_with(b" PASSED")
}
