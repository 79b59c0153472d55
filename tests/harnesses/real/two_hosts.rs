//! A real harness on another machine, with no address typed anywhere.

use super::{Rig, for_harnesses};
use crate::{
    harnesses::{answer, assert_holds},
    mock_model::Cue,
    support::{Host, wait_until},
};

for_harnesses!(a_laptop_asks_follows_up_and_approves: codex claude);
fn a_laptop_asks_follows_up_and_approves(harness: &'static str) {
    let mini = Rig::new(harness);
    let machine = mini.lab.machine();
    let laptop = Host::bare("laptop", Some(machine.name()));
    laptop.set_up();

    laptop.scout(&["mesh", "join", &mini.host.invite("code")]).ok();
    wait_until("the laptop lists vox", || laptop.scout(&["who"]).ok().contains("vox"));

    let vox = format!("vox.harness:{harness}.node:mini");
    let first = laptop.ask(&["--to", &vox, &Cue::Say("pnpm".into()).prompt()]);
    let flight = laptop.ended(&first);
    assert_eq!(answer(&flight), "pnpm");
    let second = laptop.ended(&laptop.ask(&["--ref", &first, &Cue::Recall.prompt()]));
    assert_eq!(answer(&second), "recalled: pnpm");
    let session = &flight["executionResolution"]["sessionId"];
    assert!(session.is_string() && *session == second["executionResolution"]["sessionId"]);

    let third = laptop.ask(&["--ref", &first, &Cue::Shell("touch made".into()).prompt()]);
    assert_holds(&laptop.reaches(&third, "waiting")["approvals"][0]["detail"], "touch made");
    mini.host.kill_node();
    mini.host.scout(&["node", "start"]).ok();
    laptop.scout(&["approve", &third]).ok();
    answer(&laptop.ended(&third));
    assert!(mini.project_has("made"));
    assert_eq!(mini.model.requests().len(), 4);
}
