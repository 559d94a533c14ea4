//! Completes the schedule that a launch asks for, on the host that will run the work.

use agentctl_journal::internal::{Execution, Name, Schedule};

use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::call::config::Settings;
use crate::call::error::{Error, Result};
use crate::control::slots;

/// The pool of work that has a limit and names none.
const DEFAULT_POOL: &str = "default";

/// Adds the limits that the config sets, or that the pool's live members have.
pub(crate) fn resolve(
    call: &Call,
    settings: &Settings,
    draft: &mut Execution,
    is_agent_turn: bool,
) -> Result<()> {
    let mut schedule = draft.schedule().clone();
    if schedule.max_parallel.is_some() {
        schedule.pool.get_or_insert_with(|| Name::builtin(DEFAULT_POOL));
    }
    if let Some(pool) = &schedule.pool {
        let configured = settings.config.pools.get(pool).and_then(|pool| pool.max_parallel);
        // Once the config has changed, work under the old limit must not keep new work out.
        let in_force = configured.or_else(|| slots::limit_in_force(call, pool));
        if let Some((asked, in_force)) = schedule.max_parallel.zip(in_force).filter(|(a, b)| a != b)
        {
            let is_configured = configured.is_some();
            return Err(Error::PoolLimitConflict {
                pool: pool.clone(),
                asked,
                in_force,
                is_configured,
            });
        }
        schedule.max_parallel = schedule.max_parallel.or(in_force);
    }
    // A service never ends, so it would never give its slot back.
    if (is_agent_turn || !is_plain_command(draft)) && !draft.service {
        schedule.max_running_agents = settings.config.limits.max_running_agents;
    }
    draft.schedule = schedule.stored();
    Ok(())
}

/// Refuses a schedule that makes no sense for the work, on any host.
pub(crate) fn check(schedule: &Schedule, is_service: bool) -> Result<()> {
    if is_service && (schedule.pool.is_some() || schedule.max_parallel.is_some()) {
        return Err(Error::ScheduleInvalid(
            "a service never ends, so it cannot be in a pool: leave one of them out",
        ));
    }
    if schedule.retry_delay_ms.is_some() && schedule.retries == 0 {
        return Err(Error::ScheduleInvalid("a retry delay needs retries: say how many"));
    }
    Ok(())
}
