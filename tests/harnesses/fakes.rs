//! Shell scripts that speak just enough of a protocol to misbehave on demand.

use crate::support::Host;

/// Installs a `claude` that runs `turn` for each prompt, and writes its pid to `~/harness`.
///
/// `turn` can call `say TEXT`, `ask ID COMMAND`, `verdict` (which waits for a reply and sets
/// `$behavior`) and `result TEXT [MORE_FIELDS]`.
pub(crate) fn claude(host: &Host, turn: &str) {
    host.script("claude", &CLAUDE.replace("TURN", turn));
}

/// Configures an ACP agent named `other` that runs `turn` for each prompt and logs what it is
/// sent to `~/heard`. It can reopen a session only by `session/load`.
///
/// `turn` can call `say TEXT`, `request METHOD PARAMS` (which waits for the response) and
/// `stop REASON`.
pub(super) fn acp(host: &Host, turn: &str) {
    host.script("other-agent", &ACP.replace("TURN", turn));
    host.configure("[harness.other]\nkind = \"acp\"\ncommand = [\"other-agent\"]");
}

const CLAUDE: &str = r#"
echo $$ > ~/harness
echo "$*" >> ~/starts
field() { printf '%s\n' "$line" | sed "s/.*\"$1\":\"\([^\"]*\)\".*/\1/"; }
say() { echo '{"type":"stream_event","event":{"delta":{"text":"'"$1"'"}}}'; }
ask() {
    echo '{"type":"control_request","request_id":"'"$1"'","request":{"subtype":"can_use_tool",'\
'"tool_name":"Bash","tool_use_id":"'"$1"'","input":{"command":"'"$2"'"}}}'
}
verdict() {
    while read -r line; do
        case $line in *'"behavior"'*) behavior=$(field behavior); return ;; esac
    done
}
result() { echo '{"type":"result","subtype":"success","is_error":false,"result":"'"$1\"$2}"; }
while read -r line; do
    case $line in
    *'"subtype":"initialize"'*)
        echo '{"type":"control_response","response":{"request_id":"'"$(field request_id)"'"}}' ;;
    *'"subtype":"interrupt"'*)
        echo '{"type":"result","is_error":true}' ;;
    *'"type":"user"'*)
        echo '{"type":"system","subtype":"init","session_id":"'"${SESSION:-first}"'"}'
        TURN
        ;;
    esac
done"#;

const ACP: &str = r#"
hear() { read -r line && printf '%s\n' "$line" >> ~/heard; }
reply() { echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$1}"; }
say() {
    echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s1","update":'\
'{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}}}'
}
request() { echo '{"jsonrpc":"2.0","id":"r","method":"'"$1"'","params":'"$2}"; hear; }
stop() { reply '{"stopReason":"'"$1"'"}'; }
models='"models":{"currentModelId":"small-1","availableModels":[{"modelId":"large-2.5"}]}'
echo 'A banner that is not JSON'
while hear; do
    id=$(printf '%s\n' "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')
    case $line in
    *'"initialize"'*) reply '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}' ;;
    *'"session/new"'*) reply '{"sessionId":"s1",'"$models}" ;;
    *'"session/load"'*) say 'replayed history'; reply "{$models}" ;;
    *'"session/set_model"'*) reply '{}' ;;
    *'"session/prompt"'*)
        TURN
        ;;
    esac
done"#;
