// @ts-check
import { callHook } from "./call-hook.js";

/**
 * The parts of OMP's extension API that are used here.
 * @typedef {object} Context
 * @property {{getSessionId(): string}} sessionManager
 * @property {{notify(message: string, level: "warning"): void}} ui
 *
 * @typedef {object} Events
 * @property {object} before_agent_start
 * @property {object} session_compact
 * @property {{toolName: string, input: {command?: string, env?: object}}} tool_call
 * @property {{stop_hook_active: boolean, last_assistant_message?: {stopReason?: string}}} session_stop
 *
 * @typedef {object} Omp
 * @property {<E extends keyof Events>(event: E, handler: (event: Events[E], context: Context) => unknown) => void} on
 */

/** @param {Omp} omp */
export default function guard(omp) {
  /** The session that has been told about its children since it was last compacted. */
  let briefed = "";
  let exportSession = false;

  /**
   * @param {"stop" | "session-start"} hook
   * @param {Context} context
   * @param {boolean} [stop_hook_active]
   */
  async function ask(hook, context, stop_hook_active) {
    const session_id = context.sessionManager.getSessionId();
    const answer = await callHook(hook, "omp", { session_id, stop_hook_active });
    if (answer.systemMessage) context.ui.notify(answer.systemMessage, "warning");
    return answer;
  }

  omp.on("before_agent_start", async (_, context) => {
    if (briefed === context.sessionManager.getSessionId()) return;
    briefed = context.sessionManager.getSessionId();
    const answer = await ask("session-start", context);
    exportSession = answer.exportSession ?? false;
    const content = answer.hookSpecificOutput?.additionalContext;
    return content ? { message: { customType: "agentctl", content, display: false } } : undefined;
  });

  omp.on("session_compact", () => {
    briefed = "";
  });

  // OMP shows and stores a command's variables, so only commands that need them get them.
  omp.on("tool_call", ({ toolName, input }, context) => {
    if (!exportSession || toolName !== "bash" || !input.command?.includes("agentctl")) return;
    const env = {
      ...input.env,
      AGENTCTL_CALLER_PROVIDER: "omp",
      AGENTCTL_CALLER_NATIVE_SESSION_ID: context.sessionManager.getSessionId(),
    };
    return { input: { ...input, env } };
  });

  omp.on("session_stop", async (event, context) => {
    // After a failed turn the model would not get the one reminder that each child has.
    if (["error", "aborted"].includes(event.last_assistant_message?.stopReason ?? "")) return;
    const { decision, reason } = await ask("stop", context, event.stop_hook_active);
    return decision ? { decision, reason } : undefined;
  });
}
