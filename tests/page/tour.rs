//! Every view of a busy mesh, on a phone and a desktop, in light and dark, under axe-core.
//! `SCOUT_SCREENSHOTS=DIR` keeps a picture of each.

use std::{env, path::Path};

use serde_json::{Value, json};

use super::{Scene, answer_with, button};
use crate::{
    browser::{Browser, named},
    harnesses::fakes,
    support::{Host, wait_until},
};

const ANSWER: &str = "## The retry loop drops the last error\n\n\
    `upload()` returns `Ok` once its attempts run out, so a **failed upload looks finished**.\n\n\
    1. Keep the last error and return it.\n2. Cap the back-off at 30 seconds.\n\n\
    ```rust\nErr(last.unwrap_or(Error::NoAttempt))\n```\n\n\
    | Suite | Before | After |\n|---|--:|--:|\n| upload | 41 | 44 |\n| storage | 97 | 97 |";

#[test]
#[ignore = "needs root and a browser"]
fn every_view_is_accessible_and_fits() {
    let scene = Scene::unpaired();
    let Scene { phone, desk, mini, lab, .. } = &scene;
    let (studio, laptop) = (lab.station("studio"), lab.station("laptop"));
    studio.join(desk);
    laptop.join(desk);
    studio.project("atlas");
    fakes::claude(&studio, ". ~/turn");
    let mut faults = Vec::new();

    let code = scene.scan(&["--control"]);
    look(phone, "phone-pairing", &mut faults);
    scene.confirm(&code);
    phone.sees("text=All clear");
    look(phone, "phone-clear", &mut faults);

    let says = |text: &str| json!({"type": "stream_event", "event": {"delta": {"text": text}}});
    let uses = |name: &str, input: Value| {
        let call = json!({"type": "tool_use", "name": name, "input": input});
        json!({"type": "assistant", "message": {"content": [call]}})
    };
    let gets = |text: &str| json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": text}]}});
    let asks = |name: &str, input: Value| {
        let request = json!({"subtype": "can_use_tool", "tool_name": name, "input": input});
        json!({"type": "control_request", "request_id": "a", "request": request})
    };
    let ends = |text: &str, failed: bool| json!({"type": "result", "subtype": "success", "is_error": failed, "result": text});
    let run = |host: &Host, project: &str, prompt: &str, state: &str, lines: &[Value]| {
        host.write("lines", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        host.write("turn", "cat ~/lines; rm ~/lines");
        let asker = if project == "vox" { desk } else { host };
        asker.reaches(&asker.ask(&["--to", project, prompt]), state);
        wait_until("its lines are said", || !host.path("lines").exists());
    };
    let reading = [
        says("I'll start with the upload path, then run its tests."),
        uses("Read", json!({"file_path": "src/upload.rs"})),
        gets("212 lines"),
        uses("Bash", json!({"command": "cargo test upload"})),
        gets("test result: FAILED. 40 passed; 1 failed"),
        says("One test fails: `retries_then_gives_up`. The loop **discards** the last error."),
    ];
    let edit = json!({
        "file_path": "src/config.ts",
        "old_string": "const TIMEOUT = 5_000;",
        "new_string": "// Large tiles need longer.\nconst TIMEOUT = 30_000;",
    });
    let options = json!([{"label": "Keep SQLite"}, {"label": "Move to Postgres"}]);
    let question = json!({"questions": [{"question": "Which store should the cache use?", "options": options}]});
    let command = json!({"command": "cargo publish --dry-run -p vox-core"});
    let sent = desk.project("site");
    desk.write("dev/site/theme.css", "a {\n  color: blue;\n}\n");
    mini.harness(
        "editor",
        "sed -i s/blue/teal/ theme.css; echo '<b>New</b>' > 'a note'; echo Done.",
    );
    let travels = ["--project", sent.to_str().unwrap(), "--on", "mini", "--harness", "editor"];
    desk.ended(&desk.ask(&[&travels[..], &["Recolour the links"]].concat()));
    run(mini, "vox", "Why do uploads vanish?", "completed", &[ends(ANSWER, false)]);
    run(
        &studio,
        "atlas",
        "Bump the lock file",
        "failed",
        &[ends("The model is overloaded.", true)],
    );
    run(mini, "vox", "Prepare the 1.4 release", "waiting", &[asks("Bash", command)]);
    run(&studio, "atlas", "Fix the tile time-outs", "waiting", &[asks("Edit", edit)]);
    run(
        &studio,
        "atlas",
        "Add a cache for search",
        "waiting",
        &[asks("AskUserQuestion", question)],
    );
    run(mini, "vox", "Fix the flaky upload test", "running", &reading);
    laptop.scout(&["node", "stop"]).ok();
    desk.ask(&["--to", "laptop#echo", "Check the signing setup"]);
    mini.scout(&["send", "--as", "vox", "--channel", "release", "Tagged `v1.4.0-rc.1`."]).ok();
    desk.scout(&["send", "--as", "operator", "--channel", "release", "Hold it until CI is green."])
        .ok();
    studio
        .scout(&["send", "--as", "atlas", "--to", "operator.node:desk", "The tiles are rebuilt."])
        .ok();

    let desktop = Browser::desktop(&desk.machine);
    desktop.open(desk.json(&["server", "open"])["url"].as_str().unwrap());
    for (form, browser) in [("phone", phone), ("desktop", &desktop)] {
        let mut visit = |name: &str, section: &str, row: &str, shows: &str| {
            browser.evaluate(&format!("location.hash = '#/{section}'"));
            if !row.is_empty() {
                browser.tap(&format!("a.row:has-text({row:?})"));
            }
            browser.sees(shows);
            browser.misses("[aria-disabled=true]");
            look(browser, &format!("{form}-{name}"), &mut faults);
        };
        browser.sees(&named("heading", "Needs you"));
        visit("needs", "needs", "", "text=Move to Postgres");
        visit("work", "work", "", "text=Check the signing setup");
        visit("running", "work", "flaky upload", "text=discards");
        visit("waiting", "work", "tile time-outs", &button("Approve"));
        visit("answer", "work", "uploads vanish", &answer_with("storage"));
        visit("changes", "work", "Recolour", "ins:has-text('color: teal;')");
        browser.sees("ins:has-text('<b>New</b>')");
        visit("failed", "work", "lock file", "text=overloaded");
        visit("ask", "ask", "", "select[name=Effort]");
        visit("messages", "messages", "", "text=tiles are rebuilt");
        visit("channel", "messages", "release", ".bubble >> text=Tagged");
        visit("compose", "messages/new", "", "input");
        visit("mesh", "mesh", "", "text=2 of 8 slots busy");
    }

    desktop.evaluate("location.hash = '#/needs'");
    assert_eq!(desktop.text("article del"), "-const TIMEOUT = 5_000;");

    // By keyboard alone, from the heading that a new view gives the focus to.
    desktop.sees("h1:focus >> text=Needs you");
    desktop.misses("[aria-disabled=true]");
    for key in ["Tab", "Tab", "Tab", "Tab", "Enter"] {
        desktop.step(&json!(["press", key]));
    }
    desktop.misses("text=cargo publish");
    desktop.sees("h1:focus");
    phone.evaluate("location.hash = '#/needs'");
    phone.tap(&button("Keep SQLite"));
    phone.misses("text=Which store");
    let settled = |host: &Host| host.json(&["status", "--all"]).to_string();
    assert!(settled(mini).contains(r#""decision":"allow""#));
    assert!(settled(&studio).contains(r#"{"answer":"Keep SQLite"}"#));

    // Neither end of this session is the phone's own node.
    phone.tap("a:has-text('tile time-outs')");
    phone.fill("Follow up", "Then add a test.");
    phone.tap(&button("Send follow-up"));
    phone.sees(".status >> text=Queued on studio");
    assert!(settled(&studio).contains("Then add a test."));
    phone.tap(&named("link", "Back"));

    desk.scout(&["node", "stop"]).ok();
    phone.sees("text=Disconnected");
    look(phone, "phone-disconnected", &mut faults);
    assert!(faults.is_empty(), "{faults:#?}");
}

fn look(browser: &Browser, name: &str, faults: &mut Vec<String>) {
    for scheme in ["dark", "light"] {
        browser.step(&json!(["scheme", scheme]));
        if let Some(dir) = env::var_os("SCOUT_SCREENSHOTS") {
            browser
                .step(&json!(["screenshot", Path::new(&dir).join(format!("{name}-{scheme}.png"))]));
        }
        let found = browser.step(&json!(["audit"]));
        faults.extend(found.as_array().unwrap().iter().map(|it| format!("{name}-{scheme} {it}")));
    }
}
