//! `scout providers usage`.

use serde_json::{Value, json};

use crate::{
    harnesses::fakes,
    support::{Host, wait_until},
};

/// A turn of 1,300 tokens in, of which 300 were cached, and 20 out. It costs $0.25 if asked to pay.
const TURN: &str = r#"
echo '{"type":"system","subtype":"init","session_id":"first","model":"big"}'
case $line in *pay*) cost=',"model_usage_since_last_result":{"big":{"costUSD":0.25}}' ;; *) cost= ;; esac
result ok ',"usage":{"input_tokens":1000,"cache_read_input_tokens":300,"output_tokens":20}'"$cost""#;

fn host(name: &str, project: &str) -> Host {
    let host = Host::new(name);
    host.project(project);
    fakes::claude(&host, TURN);
    host
}

fn cached(host: &Host, flags: &[&str]) -> Value {
    host.json(&[&["providers", "usage", "--cached"], flags].concat())
}

/// With one space between cells.
fn table(host: &Host, flags: &[&str]) -> String {
    let text = host.scout(&[&["providers", "usage"], flags].concat()).ok();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn each_run_is_counted_once_and_what_is_unknown_is_never_zero() {
    let (laptop, mini) = (host("laptop", "notes"), host("mini", "vox"));
    laptop.join(&mini);
    assert!(table(&laptop, &["--cached"]).starts_with("No ask has run since"));
    for (to, prompt) in [("vox", "pay"), ("vox", "pay"), ("notes", "x"), ("vox#echo", "x")] {
        laptop.ended(&laptop.ask(&["--to", to, prompt]));
    }
    let rows = "claude big laptop 1 1,300 300 20 unknown\n\
                claude big mini 2 2,600 600 40 $0.5000\n\
                echo - mini 1 unknown unknown unknown unknown\n\
                total 4 3,900+ 900+ 60+ $0.5000+\n\
                + marks a lower bound: 2 runs reported no cost, and 1 no tokens.";
    for host in [&laptop, &mini] {
        let table = table(host, &["--cached"]);
        assert!(table.contains(rows), "{table}");
    }
    let report = cached(&laptop, &["--by", "Day, node"]);
    let first = &report["rows"][0];
    assert_eq!(
        [&first["node"], &first["model"], &first["costUsd"]],
        [&json!("laptop"), &Value::Null, &Value::Null]
    );
    assert_eq!(cached(&laptop, &["--since", first["day"].as_str().unwrap()])["total"]["runs"], 4);
    assert_eq!(cached(&laptop, &["--since", "2999-01-01"])["total"]["runs"], 0);
    assert_eq!(laptop.scout(&["providers", "usage", "--by", "colour"]).code, Some(2));

    // A flight is kept until its report is acknowledged.
    wait_until("mini owes nothing", || mini.sees(&laptop, "online")["queued"] == 0);
    assert_eq!(mini.json(&["prune", "--older-than", "0s"])["flights"], 3);
    mini.kill_node();
    assert_eq!(cached(&mini, &["--by", "node"])["total"]["costUsd"], 0.5);
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let report = cached(&laptop, &[]);
    assert!(report["missing"][0]["node"]["name"] == "mini" && report["total"]["runs"] == 1);
    let run = laptop.scout(&["providers", "usage", "--cached"]);
    assert!(run.stderr.contains("mini is not counted") && run.ok().contains("without mini"));
}

#[test]
fn a_refresh_asks_the_harnesses_and_cached_starts_none() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    laptop.join(&mini);
    let claude = json!({"rate_limits": {
        "five_hour": {"utilization": 41.6, "resets_at": "2999-01-01T00:00:00.123456+00:00"},
        "seven_day": {"utilization": 90, "resets_at": "2020-01-01T00:00:00Z"},
        "seven_day_opus": null,
        "extra_usage": {"utilization": 3},
    }});
    mini.script(
        "claude",
        &format!(
            r#"echo started >> ~/starts; read -r line
            id=$(echo "$line" | sed 's/.*"request_id":"\([^"]*\)".*/\1/')
            echo '{{"type":"control_response","response":{{"request_id":"'$id'","response":{claude}}}}}'"#
        ),
    );
    let codex = json!({"rateLimits": {"primary": {"usedPercent": 7, "windowDurationMins": 60}}});
    mini.script(
        "codex",
        &format!(
            r#"while read -r line; do
                id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
                [ -z "$id" ] || echo '{{"id":'$id',"result":{codex}}}'
            done"#
        ),
    );
    assert!(table(&laptop, &["--cached"]).contains("No harness has reported a quota"));
    let quota = |flags: &[&str]| {
        let table = table(&laptop, flags);
        for row in [
            "claude mini five hour 42% in",
            "seven day unknown has reset",
            "codex mini 60 minute 7% unknown",
        ] {
            assert!(table.contains(row) && !table.contains("extra"), "{table}");
        }
    };
    quota(&[]);
    quota(&["--cached"]);
    assert_eq!(mini.read("starts"), "started\n");

    mini.script("claude", "echo broken >&2; exit 1");
    let report = laptop.json(&["providers", "usage", "--refresh"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("on mini, the quota of claude"));
    assert_eq!(report["quotas"][0]["usedPercent"], 42);
}

#[test]
fn a_plus_in_a_models_name_marks_no_lower_bound() {
    let host = host("mini", "vox");
    fakes::claude(&host, &TURN.replace("big", "big+"));
    host.ended(&host.ask(&["--to", "vox", "pay"]));
    let table = table(&host, &["--cached"]);
    assert!(table.contains("claude big+ mini") && !table.contains("lower bound"), "{table}");
}

#[test]
fn refreshes_at_once_start_one_harness_at_a_time() {
    let host = Host::new("mini");
    host.script("claude", "mkdir ~/busy || touch ~/clash; sleep 1; rmdir ~/busy");
    let calls = [(); 4].map(|()| host.spawn(&["providers", "usage"]));
    for call in calls {
        assert!(call.finish().stderr.contains("the quota of claude was not refreshed"));
    }
    assert!(!host.path("clash").exists());
}

#[cfg(target_os = "linux")]
mod real {
    use crate::{
        harnesses::real::{Rig, for_harnesses},
        mock_model::{Cue, INPUT_TOKENS, KEY, OUTPUT_TOKENS},
    };

    #[test]
    #[ignore = "needs root and SCOUT_TEST_HARNESSES"]
    fn codex_states_its_quota_without_a_prompt() {
        let Rig { host, model, .. } = &Rig::new("codex");
        let config = host.read(".codex/config.toml");
        host.write(".codex/config.toml", format!("chatgpt_base_url = '{}'\n{config}", model.url()));
        let tokens = serde_json::json!({"id_token": "e30.e30.eA", "access_token": KEY, "refresh_token": KEY, "account_id": "a"});
        let now = humantime::format_rfc3339(std::time::SystemTime::now()).to_string();
        host.write(
            ".codex/auth.json",
            serde_json::json!({"tokens": tokens, "last_refresh": now}).to_string(),
        );
        let report = host.json(&["providers", "usage"]);
        assert_eq!(report["quotas"][0]["usedPercent"], 55, "{report:#}");
        assert!(model.requests().is_empty());
    }

    for_harnesses!(tokens_cost_and_quota_are_the_harnesss_own: claude codex pi);
    fn tokens_cost_and_quota_are_the_harnesss_own(harness: &'static str) {
        let rig = Rig::new(harness);
        // Claude Code reports a quota only when it is logged in to a subscription.
        let login =
            format!("env = {{ ANTHROPIC_API_KEY = '', CLAUDE_CODE_OAUTH_TOKEN = '{KEY}' }}");
        rig.host.configure(&format!("[harness.claude]\n{login}"));
        rig.host.ended(&rig.ask(Cue::Say("hello".into()), &[]));
        let report = rig.host.json(&["providers", "usage"]);
        let row = &report["rows"][0];
        assert!(row["harness"] == harness && row["model"].is_string(), "{report:#}");
        assert!(
            row["inputTokens"] == INPUT_TOKENS && row["outputTokens"] == OUTPUT_TOKENS,
            "{row}"
        );
        // Codex names no price, and pi's is zero for a model that it has none for.
        assert_eq!(row["costUsd"].is_null(), harness != "claude", "{row}");
        let quotas = report["quotas"].as_array().unwrap().iter();
        let used: Vec<_> =
            quotas.map(|it| format!("{} {}", it["window"], it["usedPercent"])).collect();
        let windows = [r#""five_hour" 42"#, r#""seven_day" 7"#];
        assert_eq!(used, if harness == "pi" { &[][..] } else { &windows }, "{report:#}");
        assert_eq!(report["warnings"], serde_json::json!([]));
    }
}
