//! A home on a small disk of its own.

use std::{fs, io::Write, ops::Deref};

use super::{inbox, join};
use crate::support::{Host, Run, wait_until};

struct SmallDisk(Host);

impl SmallDisk {
    fn new(name: &str) -> Self {
        let host = Host::on_loopback(name);
        let config = host.read(".openscout/config.toml");
        let disk = Self(host);
        disk.mount(&["-t", "tmpfs", "-o", "size=16m", "tmpfs"]);
        disk.configure(&config);
        disk.set_up();
        disk
    }

    fn mount(&self, args: &[&str]) {
        let mut mount = self.program("mount");
        Run::from(mount.args(args).arg(self.path(".openscout")).output().unwrap()).ok();
    }

    fn fill(&self) {
        let mut filler = fs::File::create(self.path(".openscout/filler")).unwrap();
        while filler.write_all(&[0; 4096]).is_ok() {}
    }

    fn free(&self) {
        fs::remove_file(self.path(".openscout/filler")).unwrap();
    }
}

impl Deref for SmallDisk {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.0
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.scout(&["down", "--all"]);
        self.scout(&["node", "stop"]);
        let _ = self.program("umount").arg("--lazy").arg(self.path(".openscout")).status();
    }
}

#[test]
#[ignore = "needs root, to mount a disk"]
fn a_full_disk_gives_no_receipt_and_loses_no_answer() {
    let (laptop, mini) = (Host::new("laptop"), SmallDisk::new("mini"));
    join(&laptop, &mini);
    let running = laptop.ask(&["--to", "vox#gated", "running"]);
    laptop.reaches(&running, "running");
    mini.fill();

    // The log may have room left over, and what got a receipt from that must be kept.
    let mut kept = Vec::new();
    let refused = loop {
        let body = format!("local {}", kept.len());
        match mini.scout(&["send", "--to", "vox", &body]) {
            run if run.code == Some(0) => kept.push(body),
            run => break run,
        }
    };
    refused.fails_with(&["disk is full", "free some space"]);
    mini.scout(&["ask", "--to", "vox#gated", "--notify", "refused"]).fails_with(&["disk is full"]);
    let waiting = laptop.ask(&["--to", "vox#gated", "waiting"]);
    mini.write("go", "");
    assert_eq!(laptop.scout(&["wait", &running, "--timeout", "1.5"]).code, Some(124));
    assert_eq!(laptop.flight(&waiting)["state"], "queued");
    assert_eq!(inbox(&mini), kept);

    mini.free();
    assert_eq!(laptop.ended(&running)["output"], "done running\n");
    assert_eq!(laptop.ended(&waiting)["output"], "done waiting\n");
    mini.kill_node();
    assert_eq!((inbox(&mini), mini.read("runs")), (kept, "running\nwaiting\n".into()));
}

#[test]
#[ignore = "needs root, to mount a disk"]
fn a_node_that_cannot_write_its_home_says_so_and_starts_once_it_can() {
    let host = SmallDisk::new("mini");
    host.project("vox");
    host.scout(&["send", "--to", "vox", "before"]).ok();
    host.scout(&["node", "stop"]).ok();
    wait_until("nothing holds the disk", || {
        let mut mount = host.program("mount");
        mount.args(["-o", "remount,ro"]).arg(host.path(".openscout"));
        mount.output().unwrap().status.success()
    });
    host.scout(&["send", "--to", "vox", "lost"])
        .fails_with(&["Read-only file system", ".openscout"]);
    host.mount(&["-o", "remount,rw"]);

    host.fill();
    host.scout(&["send", "--to", "vox", "lost"]).fails_with(&["space"]);
    host.free();
    host.scout(&["send", "--to", "vox", "after"]).ok();
    assert_eq!(inbox(&host), ["before", "after"]);
}
