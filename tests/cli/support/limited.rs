//! A stand-in for Claude Code whose provider has a usage limit.

use std::fs;

use super::Sandbox;

/// It runs its task as a shell script, and then fails if the limit is in force, unless the script
/// has set `is_spared`. The limit's clock starts when it is first met.
const CLAUDE: &str = r#"
task=$(cat)
echo '{"type":"system","subtype":"init","session_id":"the-session"}'
case $task in
    "You ended your turn"*) echo "$task" > "$HOME/reminder"; [ -e "$HOME/limit-all" ] || is_spared=yes ;;
    *) echo "$task" >> "$HOME/started"; eval "$task" > /dev/null ;;
esac
result='"type":"result","subtype":"success","session_id":"the-session"'
if [ -z "$is_spared" ] && [ -e "$HOME/limit" ]; then
    seconds=$(cat "$HOME/limit")
    if [ ! -e "$HOME/reset" ]; then
        is_first=yes
        echo $(($(date +%s) + seconds)) > "$HOME/reset"
    fi
    reset=$(cat "$HOME/reset")
    if [ "$seconds" -lt 0 ] || [ "$(date +%s)" -lt "$reset" ] || [ -n "$is_first" ]; then
        echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$reset'}}'
        echo '{'"$result"',"is_error":true,"api_error_status":429,"api_error":"usage_limit_reached","result":"Limit hit"}'
        exit 1
    fi
fi
echo '{'"$result"',"is_error":false,"result":"Done."}'
"#;

impl Sandbox {
    /// Installs `claude`. Each task is a line of the file `started`, and the prompt of an automatic
    /// turn is the file `reminder`. Such a turn meets the limit only if there is a file `limit-all`.
    pub fn limited_claude(&self) {
        self.script("claude", CLAUDE);
    }

    /// A limit whose reset is in the past is in force until it is lifted.
    pub fn limit_for(&self, seconds: i64) {
        self.write("limit", seconds.to_string());
    }

    pub fn lift_limit(&self) {
        fs::remove_file(self.path("limit")).unwrap();
    }
}
