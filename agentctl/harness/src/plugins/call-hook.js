// @ts-check
// Written by `agentctl setup`. Delete this line to keep your own edits.
import { execFile } from "node:child_process";

const PROGRAM = "agentctl";
const PATIENCE_MS = 20_000;

/**
 * @typedef {object} Answer
 * @property {"block"} [decision]
 * @property {string} [reason]
 * @property {{additionalContext: string}} [hookSpecificOutput]
 * @property {string} [systemMessage] A warning for the person.
 * @property {boolean} [exportSession]
 */

/**
 * @typedef {object} Payload
 * @property {string} session_id
 * @property {string} [cwd]
 * @property {"startup" | "clear" | "fork"} [source] Only if a person has turned to the session.
 * @property {boolean} [stop_hook_active]
 */

/**
 * Never rejects: a guard that cannot run must not break the session.
 * @param {"stop" | "session-start"} hook
 * @param {string} provider
 * @param {Payload} payload
 * @returns {Promise<Answer>}
 */
export async function callHook(hook, provider, payload) {
  try {
    /** @type {string} */
    const answer = await new Promise((resolve, reject) => {
      const args = ["hook", hook, "--provider", provider];
      const child = execFile(PROGRAM, args, { timeout: PATIENCE_MS }, (error, stdout) =>
        error ? reject(error) : resolve(stdout),
      );
      child.stdin?.on("error", () => {}).end(JSON.stringify(payload));
    });
    return JSON.parse(answer || "{}");
  } catch (error) {
    return { systemMessage: `agentctl's guard did not run (${error}). Run \`agentctl setup\` again` };
  }
}
