// Lets OpenCode run the command hooks in ../hooks.json, in the protocol that Claude Code and Codex share.
import { spawnSync } from "node:child_process"
import { readFileSync } from "node:fs"

export const CommandHooks = async ({ client, directory }) => {
  const { hooks = {} } = JSON.parse(readFileSync(new URL("../hooks.json", import.meta.url), "utf8"))
  const project = process.env.CLAUDE_PROJECT_DIR ?? decodeURIComponent(new URL("../..", import.meta.url).pathname)
  const sessions = new Map()
  const subagents = new Set()

  // Synchronous, so that a stop hook has answered before OpenCode decides that the run is over.
  function fire(event, id, subject, fields) {
    const answer = { context: [] }
    const input = JSON.stringify({ session_id: id, cwd: directory, hook_event_name: event, ...fields })
    for (const { matcher, hooks: handlers } of hooks[event] ?? []) {
      if (subject && matcher && matcher !== "*" && !new RegExp(`^(?:${matcher})$`).test(subject)) continue
      for (const { command, timeout = 600 } of handlers.filter((handler) => handler.command)) {
        const env = { ...process.env, CLAUDE_PROJECT_DIR: project }
        const options = { input, env, cwd: directory, timeout: timeout * 1000, encoding: "utf8" }
        const { status, stdout, stderr } = spawnSync("sh", ["-c", command], options)
        if (status === 2) answer.block = stderr.trim() || "A hook said no."
        if (status !== 0) continue
        let output
        try {
          output = JSON.parse(stdout)
        } catch {
          if (event === "SessionStart" || event === "UserPromptSubmit") answer.context.push(stdout.trim())
        }
        const specific = output?.hookSpecificOutput ?? {}
        if (output?.decision === "block" || specific.permissionDecision === "deny")
          answer.block = output.reason ?? specific.permissionDecisionReason ?? "A hook said no."
        answer.context.push(specific.additionalContext)
        if (specific.reasoningEffort && sessions.has(id)) sessions.get(id).effort = specific.reasoningEffort
      }
    }
    return { block: answer.block, context: answer.context.filter(Boolean) }
  }

  function fireForTool(event, { tool, sessionID }, args, more) {
    const name = tool === "apply_patch" ? tool : tool[0].toUpperCase() + tool.slice(1)
    return fire(event, sessionID, name, { tool_name: name, tool_input: { ...args, file_path: args?.filePath }, ...more })
  }

  return {
    "chat.message": async ({ sessionID: id }, { message, parts }) => {
      if (subagents.has(id) || parts.every((part) => part.synthetic)) return
      if (!sessions.has(id)) {
        sessions.set(id, {})
        sessions.get(id).start = fire("SessionStart", id, "startup", { source: "startup" }).context
      }
      const prompt = parts.map((part) => part.text ?? "").join("\n")
      const { block, context } = fire("UserPromptSubmit", id, null, { prompt })
      if (block) throw new Error(block)
      Object.assign(sessions.get(id), { context, sentBack: false, agent: message.agent, model: message.model })
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const { start = [], context = [] } = sessions.get(sessionID) ?? {}
      if (start.length + context.length) system.push([system.pop(), ...start, ...context].join("\n\n"))
    },
    "chat.params": async ({ sessionID, model }, { options }) => {
      const effort = sessions.get(sessionID)?.effort
      if (effort) options[model.api.npm.includes("anthropic") ? "effort" : "reasoningEffort"] = effort
    },
    "tool.execute.before": async (call, { args }) => {
      const { block } = fireForTool("PreToolUse", call, args)
      if (block) throw new Error(block)
    },
    "tool.execute.after": async (call, result) => {
      const { block, context } = fireForTool("PostToolUse", call, call.args, { tool_response: result.output })
      for (const text of [block, ...context].filter(Boolean)) result.output += `\n\n${text}`
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
      const part = properties?.part
      const session = sessions.get(part?.sessionID)
      if (!session || part.type !== "step-finish" || part.reason !== "stop") return
      const { block } = fire("Stop", part.sessionID, null, { stop_hook_active: session.sentBack })
      if (!block) return
      session.sentBack = true
      const parts = [{ type: "text", text: block, synthetic: true }]
      await client.session.prompt({ path: { id: part.sessionID }, body: { parts, agent: session.agent, model: session.model } })
    },
  }
}
