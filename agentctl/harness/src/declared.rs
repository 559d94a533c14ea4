//! A harness declared in the config. It reads its prompt on stdin and prints `generic-process`
//! lines.

use agentctl_journal::internal::{Failure, Recipe};

use crate::adapter::{EVERY_LEVEL, Harness, ResumePolicy, refuse};
use crate::generic;
use crate::protocol::{Caveat, Invocation, PreparedTurn, Probe, TurnRequest, Unsupported};
use crate::transcript::Transcript;

pub const MODEL: &str = "{model}";
const SESSION: &str = "{session}";
pub const NEEDS_MODEL: &str = "holds {model}. Pass --model";

pub const HARNESS: Harness =
    Harness { vet, resumes, changes_directory: true, ..Harness::new(generic::NAME, start) };

fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    vet_template(recipe, "args", &recipe.launch_args, false)?;
    if let Some(resume_args) = &recipe.resume_args {
        vet_template(recipe, "resume_args", resume_args, true)?;
    }
    refuse(recipe, EVERY_LEVEL, "agentctl does not know its permission flags")
}

fn start(turn: &TurnRequest, _: &mut Probe) -> Result<PreparedTurn, Failure> {
    let recipe = turn.recipe;
    let (template, session) = match (turn.resume, &recipe.resume_args) {
        (Some(session), Some(resume_args)) => (resume_args, session.id.as_str()),
        _ => (&recipe.launch_args, ""),
    };
    let model = recipe.model.as_deref().unwrap_or_default();
    // Both are filled in one pass, so that a value that looks like a placeholder is not
    // replaced.
    let fill = |arg: &String| {
        Vec::from_iter(arg.split(SESSION).map(|part| part.replace(MODEL, model))).join(session)
    };
    let args = template.iter().map(fill).chain(recipe.args.iter().cloned()).collect();
    // `resume_args` are trusted to resume the session, so the program need not print its id
    // again.
    let transcript = Transcript::of(turn).assuming_session();
    Ok(PreparedTurn {
        invocation: Invocation { args, stdin: turn.prompt.into(), ..Invocation::default() },
        driver: generic::driver(transcript),
    })
}

fn resumes(recipe: &Recipe) -> Result<ResumePolicy, String> {
    match recipe.resume_args {
        Some(_) => Ok(ResumePolicy::AfterCompleted),
        None => Err(format!("the config declared no `resume_args` for {}", recipe.harness)),
    }
}

/// Every placeholder must have a value, and every value a placeholder.
fn vet_template(
    recipe: &Recipe,
    key: &str,
    template: &[String],
    resumes: bool,
) -> Result<(), Unsupported> {
    let holds = |placeholder| template.iter().any(|arg| arg.contains(placeholder));
    let fault = match (holds(SESSION), holds(MODEL), &recipe.model) {
        (true, ..) if !resumes => {
            "holds {session}, which a new turn lacks. Move it to `resume_args`"
        }
        (false, ..) if resumes => "has no {session}, so it would start afresh. Add the placeholder",
        (_, true, None) => NEEDS_MODEL,
        (_, false, Some(_)) => "has no {model}. Add the placeholder, or leave out --model",
        _ => return Ok(()),
    };
    Err(placeholder_mismatch(recipe, key, fault))
}

pub fn placeholder_mismatch(recipe: &Recipe, key: &str, fault: &str) -> Unsupported {
    Unsupported {
        diagnostic_code: "placeholder_mismatch",
        message: format!("`adapters.{}.{key}` in the config {fault}", recipe.harness),
    }
}
