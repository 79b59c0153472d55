//! What strace shows of syncs, receipts and acknowledgements.

use rustix::process::Signal;

use super::{inbox, join};
use crate::support::{Background, Host, signal, wait_until};

struct Trace(Background);

impl Trace {
    fn attach(host: &Host, options: &[&str]) -> Self {
        let mut strace = host.program("strace");
        strace.args(["-f", "-y", "-o"]).arg(host.path("trace")).args(options);
        strace.args(["-p", &host.node_pid().unwrap().to_string()]);
        let strace = Background::start(strace);
        strace.wait_for_text("attached");
        Self(strace)
    }

    fn detach(self) {
        signal(self.0.pid(), Signal::INT);
        self.0.finish();
    }
}

#[test]
#[ignore = "needs root and strace"]
fn each_receipt_follows_the_sync_of_the_page_that_holds_its_id() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    join(&laptop, &mini);
    let calls = "trace=pwrite64,fdatasync,fsync,write,writev,sendto,sendmsg";
    let trace = Trace::attach(&laptop, &["-s", "4096", "-e", calls]);
    let mut ids = laptop.ask_many("vox#echo", 10, &vec!["hi".to_owned(); 50]);
    for _ in 0..20 {
        ids.push(laptop.json(&["send", "--to", "vox", "hi"])["messageId"].as_str().unwrap().into());
    }
    trace.detach();

    let trace = laptop.read("trace");
    let lines: Vec<_> = trace.lines().collect();
    let find = |from: usize, wanted: &dyn Fn(&str) -> bool| {
        from + lines[from..].iter().position(|line| wanted(line)).expect("it is in the trace")
    };
    for id in &ids {
        let written = find(0, &|line| line.contains("store.db-wal>") && line.contains(id));
        let thread = lines[written].split(' ').next().unwrap();
        let begun = find(written, &|line| line.contains("sync(") && line.contains("store.db-wal>"));
        let synced = find(begun, &|line| line.starts_with(thread) && line.ends_with("= 0"));
        let receipt = find(0, &|line| line.contains("HTTP/1.1 200") && line.contains(id));
        assert!(synced < receipt, "{id}: synced on line {synced}, receipt on line {receipt}");
    }
}

/// An acknowledgement is encrypted, so the trace cannot show it. The sender can.
#[test]
#[ignore = "needs root and strace"]
fn while_syncs_fail_nothing_is_acknowledged_or_run() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    join(&laptop, &mini);
    mini.write("go", "");
    let trace = Trace::attach(
        &mini,
        &["-e", "trace=fdatasync,fsync", "-e", "inject=fdatasync,fsync:error=EIO"],
    );
    let message = laptop.json(&["send", "--to", "vox", "note"])["messageId"].take();
    let ask = laptop.ask(&["--to", "vox#gated", "work"]);
    wait_until("mini has tried often", || mini.read("trace").matches("INJECTED").count() >= 4);
    mini.scout(&["send", "--to", "operator", "no"]).fails_with(&["cannot be written"]);
    assert_eq!(laptop.json(&["status", message.as_str().unwrap()])["delivery"], "queued");
    assert_eq!((&laptop.flight(&ask)["state"], mini.read("runs")), (&"queued".into(), "".into()));

    trace.detach();
    assert_eq!(laptop.ended(&ask)["output"], "done work\n");
    wait_until("the message arrives", || inbox(&mini) == ["note"]);
    assert_eq!(mini.read("runs"), "work\n");
}
