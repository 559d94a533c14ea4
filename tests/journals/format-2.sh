# The part of make-state that makes every kind of record that is new in format 2.
# shellcheck shell=sh disable=SC2016,SC2154 # The stand-ins expand their own variables, and make-state sets the rest.

# The first line of its first prompt is a script, which every turn of the session runs.
script scripted <<'AGENT'
#!/bin/sh
session=${1:-$AGENTCTL_EXECUTION_ID}
prompt=$(cat)
[ -e "$HOME/$session" ] || echo "$prompt" | head -n 1 > "$HOME/$session"
echo "{\"session_id\":\"$session\"}"
fail() { echo "{\"type\":\"result\",\"is_error\":true,\"result\":\"it failed\",$1}"; exit 1; }
. "$HOME/$session"
echo '{"type":"result","result":"an answer"}'
AGENT
# An ACP agent that asks for permission again after every answer.
script asker <<'AGENT'
#!/bin/sh
ask() {
    asked=$((asked + 1))
    echo '{"id":'$asked',"method":"session/request_permission","params":{"toolCall":{"kind":"execute","rawInput":{"command":"make"}},"options":[{"optionId":"yes","kind":"allow_once"},{"optionId":"no","kind":"reject_once"}]}}'
}
while read -r line; do
    id=${line#*'"id":'}
    case $line in
    *'"initialize"'*) echo '{"id":'"${id%%,*}"',"result":{"agentCapabilities":{"loadSession":true}}}' ;;
    *'"session/new"'*) echo '{"id":'"${id%%,*}"',"result":{"sessionId":"an-asking-session"}}' ;;
    *'"session/prompt"'* | *'"selected"'*) ask ;;
    esac
done
AGENT
# A Claude Code that asks a question. A script is spoken to two-way only if it is a plain shim.
mkdir "$HOME/two-way"
script ../two-way/claude <<'AGENT'
#!/bin/sh
real=questioner
exec "$real" "$@"
AGENT
script questioner <<'AGENT'
#!/bin/sh
[ "$1" = --version ] && echo 2.1.358 && exit
read -r prompt
echo '{"type":"control_request","request_id":"a","request":{"subtype":"can_use_tool","tool_name":"AskUserQuestion","input":{"questions":[{"question":"Which?","options":[{"label":"this"},{"label":"that"}]}]}}}'
gate power-cut
AGENT
script ssh <<'SSH'
#!/bin/sh
exec env -i HOME="$HOME/far" PATH="$PATH" agentctl __remote
SSH
mkdir -p "$HOME/.config/agentctl" "$HOME/far"
cat > "$HOME/.config/agentctl/config.json" <<'CONFIG'
{"notify": {"command": ["true"]}, "profiles": {"default": {"adapters": {
    "acp": {"executable": "asker"},
    "scripted": {"executable": "scripted", "resume_args": ["{session}"]},
    "limited": {"executable": "scripted", "resume_args": ["{session}"]}}}}}
CONFIG
cp -R "$HOME/.config" "$HOME/far"
agent() { name=$1 && shift && launch delegate "$name" --harness scripted "$@"; }
until_ended() { until_shows "$1" '"terminal_at":"'; }

# What work leaves running.
launch run leaver -- sh -c 'sh -c "gate adopted" >/dev/null 2>&1 &'
until_ended "$id"
child=$(first_child "$id")
touch "$HOME/adopted"
until_ended "$child"
launch run server-starter -- sh -c 'socat "UNIX-LISTEN:$HOME/socket" /dev/null >/dev/null 2>&1 &'
until_ended "$id"
socat /dev/null "UNIX-CONNECT:$HOME/socket"
launch run namespace-starter -- unshare --map-root-user --pid sh -c 'gate unseen >/dev/null 2>&1 &'
until_ended "$id"
child=$(first_child "$id")
touch "$HOME/unseen"
until_ended "$child"

# A launch from inside Codex's sandbox, which is known by the first process of its namespace.
ln -s /bin/sh "$HOME/bin/codex-linux-sandbox"
unshare --map-root-user --pid --fork --mount-proc codex-linux-sandbox -c 'agentctl run --name sandboxed -- true; :' >/dev/null

# Checks, and what becomes of changes.
agent applied --worktree --verify 'test -e twice && touch report' --repairs 1 '[ ! -e once ] || touch twice; touch once'
until_state "$id" completed
agentctl apply "$id" --commit >/dev/null
agent discarded --worktree --verify 'echo wrong; false' 'touch wrong'
until_state "$id" failed
agentctl discard "$id" >/dev/null
agent checked-while-changing --worktree --verify 'echo more >> notes' 'touch new'
until_ended "$id"
mkdir -p .git/info .git/hooks
printf '#!/bin/sh\nexit 1\n' > .git/hooks/post-checkout
chmod +x .git/hooks/post-checkout
launch run hook-failed --worktree -- true
until_ended "$id"
rm .git/hooks/post-checkout
echo build > .git/info/exclude
launch run only-ignored --worktree -- touch build
until_state "$id" completed
git worktree add -q --detach "$HOME/linked"
launch run in-linked --cwd "$HOME/linked" -- true
until_state "$id" completed
git worktree remove "$HOME/linked"
agent being-checked --verify 'gate power-cut' :
until_shows "$id" '"verifying":true'
kill_owner "$id"

# Messages and answers.
agent steered 'gate steered'
until_state "$id" running
agentctl steer "$id" 'a first message' >/dev/null
touch "$HOME/steered"
until_state "$id" completed
agent never-told 'gate power-cut'
until_state "$id" running
agentctl steer "$id" --interrupt 'an interrupt' >/dev/null
agentctl cancel "$id" >/dev/null
agent not-yet-told 'gate power-cut'
until_state "$id" running
agentctl steer "$id" 'a waiting message' >/dev/null
kill_owner "$id"
for name in unanswered asking; do
    launch delegate "$name" --harness acp --ask Go
    until_state "$id" attention
    agentctl answer "$id" --allow >/dev/null
    until_shows "$id" '"id":"r2"'
    [ "$name" = asking ] || agentctl cancel "$id" >/dev/null
done
kill_owner "$id"
PATH=$HOME/two-way:$PATH launch delegate questioning --harness claude --ask Go
until_state "$id" attention
kill_owner "$id"

# Interruptions.
launch run in-the-way --pool resumed --max-parallel 1 -- gate way-clear
until_state "$id" running
launch run never-begun --pool resumed --max-parallel 1 -- true
kill_owner "$id"
agentctl resume "$id" >/dev/null
touch "$HOME/way-clear"
until_ended "$(agentctl status "$id" | field resumed_by)"
for cause in rate_limit overloaded network out_of_credit authentication; do
    agent "$cause" "fail '\"cause\":\"$cause\"'"
    until_state "$id" failed
done
agent hurried --retries 1 --retry-delay 1h "mkdir ~/hurried && fail '\"cause\":\"network\"'"
until_state "$id" waiting
agentctl resume "$id" >/dev/null
until_state "$id" completed
agent shut-down 'gate booted'
until_state "$id" running
agentctl subscribe create --execution "$id" --destination file --target "$HOME/told" >/dev/null
kill "$(owner_of "$id")"
until_ended "$id"
agentctl resume "$id" >/dev/null
id=$(agentctl status "$id" | field resumed_by)
until_state "$id" running
kill "$(owner_of "$id")"
until_ended "$id"
touch "$HOME/booted"
agent held-twice 'agentctl run --detach --name awaited -- gate power-cut >/dev/null'
until_shows "$id" '"superseded_by":"exec'
child=$(first_child "$id")
id=$(agentctl status "$id" | field superseded_by)
kill_owner "$id"
agentctl resume "$id" >/dev/null
kill_owner "$(agentctl status "$id" | field resumed_by)"
kill_owner "$child"
launch run stubborn -- sh -c 'trap "" TERM; touch ~/stubborn; gate power-cut'
until [ -e "$HOME/stubborn" ]; do sleep 0.1; done
agentctl cancel "$id" >/dev/null 2>&1 &
until agentctl data export | grep '"name":"stopping"' >/dev/null; do sleep 0.1; done
kill -9 $!
kill_owner "$id"
reset=$(date -u -d '+5 hours' +%Y-%m-%dT%H:%M:%SZ)
at_limit="fail '\"cause\":\"usage_limit\",\"resets_at\":\"$reset\"'"
launch delegate paused --harness limited --retries 1 "$at_limit"
until_shows "$id" '"waiting_for":"usage_limit"'
kill_owner "$id"
launch delegate paused-elsewhere --host far --harness limited --retries 1 "$at_limit"
until agentctl await "$id" --timeout 1s >/dev/null || agentctl status "$id" | grep -q '"waiting_for":"usage_limit"'; do :; done
(files=$HOME/far/.local/state/agentctl/journal.redb.d && kill_owner "$id")
# From here on the host is down, so what is known of that work stays as it is.
echo 'exit 255' | script ssh
