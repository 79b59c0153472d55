//! The page, in Chromium on a phone of its own in the lab. These tests need what `browser` does.

mod text;
mod tour;

use serde_json::{Value, json};

use crate::{
    browser::{Browser, named},
    harnesses::fakes,
    lab::{Lab, Machine, Station},
    support::wait_until,
};

/// The phone is paired with `desk`. Its member `mini` has the project vox, and a Claude Code whose
/// turn is the script `~/turn`.
struct Scene {
    phone: Browser,
    desk: Station,
    mini: Station,
    _handset: Machine,
    lab: Lab,
}

impl Scene {
    fn unpaired() -> Self {
        let lab = Lab::new();
        let (desk, mini, handset) = (lab.station("desk"), lab.station("mini"), lab.machine());
        let phone = Browser::phone(&handset);
        mini.project("vox");
        fakes::claude(&mini, ". ~/turn");
        mini.join(&desk);
        Self { phone, desk, mini, _handset: handset, lab }
    }

    fn with_control() -> Self {
        let scene = Self::unpaired();
        scene.confirm(&scene.scan(&["--control"]));
        scene
    }

    /// Opens a new pairing link, and returns the code that the phone shows.
    fn scan(&self, flags: &[&str]) -> String {
        let link = self.desk.json(&[&["pair"], flags].concat());
        self.phone.open(link["url"].as_str().unwrap());
        self.phone.text(".pairing-code")
    }

    fn confirm(&self, code: &str) {
        self.desk.scout(&["pair", "requests", "approve", code]).ok();
        self.phone.sees(&named("heading", "Needs you"));
    }

    fn go(&self, section: &str) {
        self.phone.tap(&format!("nav a:has-text({section:?})"));
    }

    fn choose(&self, field: &str, option: &str) {
        self.phone.step(&json!(["choose", format!("select[name={field}]"), option]));
    }

    /// The flights that mini holds, newest first.
    fn flights(&self) -> Vec<Value> {
        let all = self.mini.json(&["status", "--all"]);
        all["work"].as_array().unwrap().iter().map(|work| work["flight"].clone()).collect()
    }
}

fn button(name: &str) -> String {
    named("button", name)
}

fn answer_with(text: &str) -> String {
    format!("{} >> text={text}", named("region", "Answer"))
}

#[test]
#[ignore = "needs root and a browser"]
fn a_phone_asks_another_node_approves_reads_the_answer_and_is_locked_out() {
    let scene = Scene::with_control();
    let Scene { phone, desk, mini, .. } = &scene;
    assert_eq!(phone.evaluate("location.hash"), "", "the secret has left the address bar");
    let turn =
        "say 'Looking around.'; ask a 'make clean'; verdict; result \"It was **$behavior**\"";
    mini.write("turn", turn);

    scene.go("New ask");
    scene.choose("Project", "vox");
    scene.choose("Node", "mini");
    scene.choose("Harness", "claude");
    phone.fill("Prompt", "Tidy the build.\nKeep the cache.");
    phone.tap(&button("Send ask"));
    phone.sees("text=Looking around.");
    phone.sees("text=Keep the cache.");
    assert_eq!(phone.text("article pre"), "make clean");
    phone.tap(&button("Approve"));
    phone.sees(&answer_with("It was allow"));
    let first = scene.flights().remove(0);
    assert_eq!((&first["origin"]["name"], &first["state"]), (&json!("desk"), &json!("completed")));

    mini.write("turn", "say 'Going on.'");
    phone.fill("Follow up", "And the docs.");
    phone.tap(&button("Send follow-up"));
    phone.sees("text=Going on.");
    phone.tap(&button("Cancel"));
    phone.tap(&button("Stop it"));
    phone.sees(".status >> text=Cancelled");
    let second = scene.flights().remove(0);
    assert_eq!(
        (&second["sessionId"], &second["state"]),
        (&first["sessionId"], &json!("cancelled"))
    );

    // An open link keeps the gateway up, so that the phone is refused and not merely unheard.
    desk.json(&["pair"]);
    let device = desk.json(&["pair", "list"])[0]["id"].take();
    desk.scout(&["pair", "revoke", device.as_str().unwrap()]).ok();
    let locked_out = named("heading", "This device is no longer paired");
    phone.sees(&locked_out);
    assert!(!phone.text("body").contains("And the docs"));
    phone.open(phone.evaluate("location.href").as_str().unwrap());
    phone.sees(&locked_out);
}

#[test]
#[ignore = "needs root and a browser"]
fn a_double_tap_or_a_retry_sends_one_ask() {
    let scene = Scene::with_control();
    let phone = &scene.phone;
    let compose = |prompt| {
        scene.go("New ask");
        scene.choose("Project", "vox");
        scene.choose("Harness", "echo");
        phone.fill("Prompt", prompt);
    };
    compose("tapped twice");
    phone.step(&json!(["doubleTap", button("Send ask")]));
    phone.sees(&answer_with("tapped twice"));
    phone.tap(&named("link", "Back"));

    compose("its receipt is lost");
    phone.step(&json!(["loseReply", "/v1/asks"]));
    phone.tap(&button("Send ask"));
    phone.sees("role=alert >> text=No reply came");
    wait_until("the ask has arrived", || scene.flights().len() == 2);
    phone.open(phone.evaluate("location.href").as_str().unwrap());
    phone.tap(&button("Send ask"));
    phone.sees(&answer_with("its receipt is lost"));
    let titles: Vec<_> = scene.flights().iter().map(|flight| flight["title"].clone()).collect();
    assert_eq!(titles, ["its receipt is lost", "tapped twice"]);
}

#[test]
#[ignore = "needs root and a browser"]
fn a_tap_never_reaches_a_request_that_took_the_place_of_another() {
    let scene = Scene::with_control();
    let Scene { phone, mini, .. } = &scene;
    mini.write("turn", "ask a ls; ask b 'rm -r src'; verdict; verdict; result $behavior");
    let ask = mini.ask(&["--to", "vox", "Look around."]);
    phone.sees("text=rm -r src");
    phone.step(&json!(["hold", button("Approve")]));
    let first = mini.flight(&ask)["approvals"][0]["id"].take();
    // The moment that the first card goes, the second one's button is pressed, by any means.
    phone.evaluate(
        "new MutationObserver((_, observer) => {
            observer.disconnect();
            document.querySelector('article .primary').click();
        }).observe(document.querySelector('article').parentNode, { childList: true })",
    );
    mini.scout(&["approve", &ask, "--request", first.as_str().unwrap()]).ok();
    phone.misses("pre:text-is('ls')");
    phone.step(&json!(["release"]));
    phone.tap(&button("Deny"));
    assert_eq!(mini.ended(&ask)["output"], "deny");
}

#[test]
#[ignore = "needs root and a browser"]
fn the_page_says_what_is_away_and_comes_back_by_itself_with_its_draft() {
    let scene = Scene::with_control();
    let Scene { phone, desk, mini, .. } = &scene;
    let turn = "say 'Before. '; until [ -e ~/go ]; do sleep 0.05; done; say After.; \
                until [ -e ~/end ]; do sleep 0.05; done; result Finished";
    mini.write("turn", turn);
    let ask = mini.ask(&["--to", "vox", "A long job."]);
    phone.tap("a:has-text('A long job.')");
    phone.sees("text=Before.");
    phone.fill("Follow up", "half a thought");

    desk.scout(&["node", "stop"]).ok();
    phone.sees("text=Disconnected from desk");
    assert_eq!(phone.text(".status p").get(..15), Some("Running on mini"), "mini is not blamed");
    mini.write("go", "");
    desk.scout(&["node", "start"]).ok();
    phone.misses("text=Disconnected from desk");
    phone.sees("text=After.");
    assert_eq!(phone.text(".transcript"), "Before. After.");

    mini.scout(&["node", "stop"]).ok();
    phone.sees("text=mini is unreachable");
    phone.step(&json!(["offline", true]));
    phone.sees("text=Disconnected from desk");
    mini.write("end", "");
    mini.ended(&ask);
    phone.step(&json!(["offline", false]));
    phone.sees(&answer_with("Finished"));
    assert_eq!(phone.evaluate("document.activeElement.value"), "half a thought");
}

#[test]
#[ignore = "needs root and a browser"]
fn without_control_a_phone_can_deny_and_is_told_why_it_can_do_no_more() {
    let scene = Scene::unpaired();
    scene.confirm(&scene.scan(&[]));
    let Scene { phone, mini, .. } = &scene;
    mini.write("turn", "ask a 'make deploy'; verdict; result $behavior");
    let ask = mini.ask(&["--to", "vox", "Ship it."]);
    phone.sees("text=scout pair --control");
    phone.tap("a:has-text('Ship it.')");
    phone.sees(".detail >> text=it cannot approve");
    for hidden in [button("Approve"), "textarea".into()] {
        phone.misses(&hidden);
    }
    phone.tap(&button("Deny"));
    assert_eq!(mini.ended(&ask)["output"], "deny");
}

#[test]
#[ignore = "needs root and a browser"]
fn messages_go_both_ways_and_only_the_users_own_are_consumed() {
    let scene = Scene::with_control();
    let Scene { phone, desk, mini, .. } = &scene;
    let send = |to, text| mini.json(&["send", "--as", "vox", "--to", to, text])["messageId"].take();
    let for_agent = send("desk.node:desk", "For the agent.");
    let for_user = send("operator.node:desk", "May I merge?");
    let is_unread = |mailbox, id: &Value| {
        desk.json(&["inbox", "--as", mailbox, "--unread"])
            .to_string()
            .contains(id.as_str().unwrap())
    };
    scene.go("Messages");
    phone.tap("a:has-text('For the agent.')");
    phone.sees(".bubble >> text=For the agent.");
    phone.tap(&named("link", "Back"));
    assert!(is_unread("operator", &for_user));
    phone.tap("a:has-text('May I merge?')");
    wait_until("it is consumed", || !is_unread("operator", &for_user));
    assert!(is_unread("desk", &for_agent));
    phone.fill("Message", "Yes, merge.");
    phone.tap(&button("Send message"));
    wait_until("vox has it", || mini.scout(&["inbox", "--as", "vox"]).ok().contains("Yes, merge."));

    phone.tap(&named("link", "Back"));
    phone.tap(&named("link", "New message"));
    phone.step(&json!(["fill", "input", " #Release "]));
    phone.fill("Message", "Freeze at noon.");
    phone.tap(&button("Send message"));
    wait_until("mini has it", || mini.scout(&["channel", "release"]).ok().contains("at noon."));
    mini.scout(&["send", "--channel", "release", "Tagged."]).ok();
    phone.sees(".bubble >> text=Tagged.");
}
