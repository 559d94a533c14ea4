//! What following changes, making a worktree and applying one cost, beside the Git commands that they build on.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use agentctl_benches::Result;

use crate::home::{Home, until};
use crate::timing::{Race, run, timed};
use crate::{Bench, table};

/// A stand-in for Claude Code that edits one file.
const AGENT: &str = r#"cat >/dev/null; echo edit >>0/0
echo '{"type":"result","subtype":"success","is_error":false,"result":"Done.","session_id":"s"}'"#;
const FILES_IN_A_DIRECTORY: usize = 25;
const LARGE_FILE_BYTES: u64 = 300_000_000;
/// Lets an owner finish its clean-up, which would otherwise slow down the next trial.
const REST: Duration = Duration::from_millis(20);

pub fn measure(bench: &Bench) -> Result<()> {
    let home = bench.home()?;
    home.script("claude", AGENT)?;
    table::begin(&["Case", "Files", "Git", "agentctl", "Target"]);
    for (files, rounds) in [(500, bench.rounds.div_ceil(4)), (30_000, bench.rounds.div_ceil(20))] {
        let project = Project::new(&home, files)?;
        project.time_worktree(rounds)?;
        project.time_apply(rounds)?;
        project.time_following("What following changes adds to a `delegate`", rounds)?;
        let mut noise = File::open("/dev/urandom")?.take(LARGE_FILE_BYTES);
        io::copy(&mut noise, &mut File::create(project.top.join("large"))?)?;
        project.time_following("The same, with a 300 MB untracked file", rounds)?;
    }
    Ok(())
}

struct Project<'a> {
    home: &'a Home,
    top: PathBuf,
    files: usize,
}

impl<'a> Project<'a> {
    fn new(home: &'a Home, files: usize) -> Result<Self> {
        let project = Self { home, top: home.path(&format!("project-{files}")), files };
        for number in 0..files {
            let directory = project.top.join((number / FILES_IN_A_DIRECTORY).to_string());
            fs::create_dir_all(&directory)?;
            let text = format!("This is a line of file {number}.\n").repeat(40);
            fs::write(directory.join(number.to_string()), text)?;
        }
        project.git(&["init", "--quiet"])?;
        project.git(&["add", "."])?;
        let author =
            ["-c", "user.name=Bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"];
        project.git(&[&author[..], &["commit", "--quiet", "--message=First"]].concat())?;
        project.git(&["gc", "--quiet"])?;
        // Git reads a file again at every look while it is as new as the index.
        thread::sleep(Duration::from_secs(1));
        project.git(&["status"])?;
        Ok(project)
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        run(self.home.command("git").current_dir(&self.top).args(args))
    }

    fn agentctl(&self, directory: &Path, args: &[&str]) -> Command {
        let mut command = self.home.agentctl(&self.home.path("state/journal"), args);
        command.current_dir(directory);
        command
    }

    /// Times a launch whose reply must contain `expected`.
    fn time_launch(&self, directory: &Path, args: &[&str], expected: &str) -> Result<Duration> {
        let (reply, took) = timed(|| run(&mut self.agentctl(directory, args)))?;
        if !reply.contains(expected) {
            return Err(format!("{args:?} said {reply}").into());
        }
        thread::sleep(REST);
        Ok(took)
    }

    /// The same agent runs in the repository and outside any, and the difference is the cost.
    fn time_following(&self, case: &str, rounds: u16) -> Result<()> {
        // The bench's own directory may be inside a repository.
        let outside = tempfile::tempdir()?;
        fs::create_dir(outside.path().join("0"))?;
        let delegate = ["delegate", "--harness", "claude", "Edit."];
        let mut race = Race::default();
        let status = race.enter(|| Ok(timed(|| self.git(&["status", "--porcelain"]))?.1));
        let followed =
            race.enter(|| self.time_launch(&self.top, &delegate, r#""changed_files":["0/0"]"#));
        let plain = race.enter(|| self.time_launch(outside.path(), &delegate, "Done."));
        let medians = race.run(rounds)?;
        let git = medians.millis(status);
        let added = medians.millis(followed) - medians.millis(plain);
        self.report(case, &format!("`status` {git:.0} ms"), added, 30.0 + 3.0 * git);
        Ok(())
    }

    fn time_worktree(&self, rounds: u16) -> Result<()> {
        let copy = self.home.path("copy").display().to_string();
        let worktrees = self.home.path("state/journal.d/worktrees");
        let mut race = Race::default();
        let add = race.enter(|| {
            let (_, took) =
                timed(|| self.git(&["worktree", "add", "--quiet", "-b", "copy", &copy]))?;
            self.git(&["worktree", "remove", "--force", &copy])?;
            self.git(&["branch", "--quiet", "-D", "copy"])?;
            Ok(took)
        });
        let ours = race.enter(|| {
            let args = ["run", "--worktree", "--", "true"];
            let took = self.time_launch(&self.top, &args, r#""removed":true"#)?;
            until("the worktree's deletion", || {
                worktrees.read_dir().ok()?.next().is_none().then_some(())
            })?;
            Ok(took)
        });
        let medians = race.run(rounds)?;
        let git = medians.millis(add);
        let yardstick = format!("`worktree add` {git:.0} ms");
        self.report("`run --worktree -- true`", &yardstick, medians.millis(ours), 50.0 + 1.2 * git);
        Ok(())
    }

    /// Only `apply` is timed. The worktree is made before each trial, and the edits undone after it.
    fn time_apply(&self, rounds: u16) -> Result<()> {
        let edit = "for file in 0 1 2 3 4 5 6 7 8 9; do echo edit >>0/$file; done";
        let launch = ["run", "--worktree", "--name", "ten", "--", "sh", "-c", edit];
        let mut race = Race::default();
        let status = race.enter(|| Ok(timed(|| self.git(&["status", "--porcelain"]))?.1));
        let apply = race.enter(|| {
            self.time_launch(&self.top, &launch, r#""changed_count":10"#)?;
            let took =
                self.time_launch(&self.top, &["apply", "name:ten"], r#""status":"applied""#)?;
            self.git(&["checkout", "--", "0"])?;
            Ok(took)
        });
        let medians = race.run(rounds)?;
        // The other cases expect to find no worktree.
        fs::remove_dir_all(self.home.path("state/journal.d/worktrees"))?;
        let git = medians.millis(status);
        let yardstick = format!("`status` {git:.0} ms");
        self.report("`apply` of ten files", &yardstick, medians.millis(apply), 100.0 + 5.0 * git);
        Ok(())
    }

    fn report(&self, case: &str, yardstick: &str, millis: f64, target: f64) {
        let figure = table::judged(format!("{millis:.0} ms"), millis <= target);
        table::row(
            case,
            &[self.files.to_string(), yardstick.into(), figure, format!("{target:.0} ms")],
        );
    }
}
