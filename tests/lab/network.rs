//! Machines on bridges, and the faults between them.
//!
//! The bridges live in a namespace of their own and nothing connects to the host, so no packet can
//! leave the lab. Network `N` is `10.77.N.0/24` and `fd77:N::/64`; every machine starts on network 0.

use std::{
    ops::Deref,
    process::{Child, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicU8, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::Namespace;

const NETWORKS: u8 = 3;
const ROUTER: u8 = 254;

pub(crate) struct Lab {
    delay_lines: Mutex<Vec<(Child, Child, TempDir)>>,
    switch: Namespace,
    machines: AtomicU8,
}

/// A host in the lab. Dropping it ends every process in it.
pub(crate) struct Machine {
    namespace: Namespace,
    number: u8,
}

impl Lab {
    /// Panics without root or the tools.
    pub(crate) fn new() -> Self {
        let switch = Namespace::new();
        for network in 0..NETWORKS {
            switch.ip(&format!("link add name net{network} up type bridge mcast_snooping 0"));
        }
        switch.nft("table bridge lab { chain faults { type filter hook forward priority 0; }; chain loss { type filter hook forward priority 1; }; }");
        Self { delay_lines: Mutex::default(), switch, machines: AtomicU8::new(1) }
    }

    /// A new machine on network 0.
    pub(crate) fn machine(&self) -> Machine {
        self.machine_on(0)
    }

    pub(crate) fn machine_on(&self, network: u8) -> Machine {
        let number = self.machines.fetch_add(1, Ordering::Relaxed);
        assert!(number < ROUTER, "the lab is full");
        let machine = Machine { namespace: Namespace::new(), number };
        self.plug(&machine, network);
        machine
    }

    /// Gives the machine an interface `eth<network>` with an address of each family. It sends
    /// packets one by one, as on a wire, so that faults act on packets and not on batches.
    pub(crate) fn plug(&self, machine: &Machine, network: u8) {
        let (port, name) = (machine.port(network), machine.name());
        self.switch.ip(&format!(
            "link add name {port} up master net{network} type veth peer name eth{network} netns {name}"
        ));
        machine.ip(&format!(
            "address add {}/24 dev eth{network}\naddress add {}/64 dev eth{network}\nlink set eth{network} up gso_max_segs 1",
            machine.ipv4(network),
            machine.ipv6(network),
        ));
    }

    /// Removes the interface, as when a cable or a dock is pulled.
    pub(crate) fn unplug(&self, machine: &Machine, network: u8) {
        self.switch.ip(&format!("link delete {}", machine.port(network)));
    }

    /// Lets the machine reach other networks over IPv4. As on a VPN, only unicast gets through.
    pub(crate) fn route(&self, machine: &Machine, network: u8) {
        self.switch.sysctl("ipv4/ip_forward", 1);
        self.switch.ip(&format!("address replace 10.77.{network}.{ROUTER}/24 dev net{network}"));
        machine.ip(&format!("route add default via 10.77.{network}.{ROUTER}"));
    }

    /// Silently drops everything between the two groups, until [`Self::heal`].
    pub(crate) fn partition(&self, one: &[&Machine], other: &[&Machine]) {
        let ports = |group: &[&Machine]| {
            let ports =
                group.iter().flat_map(|machine| (0..NETWORKS).map(|network| machine.port(network)));
            ports.collect::<Vec<_>>().join(", ")
        };
        let (one, other) = (ports(one), ports(other));
        self.drop_frames(&format!("iifname {{ {one} }} oifname {{ {other} }}"));
        self.drop_frames(&format!("iifname {{ {other} }} oifname {{ {one} }}"));
    }

    /// Silently drops the frames that match an nftables expression, until [`Self::heal`].
    pub(crate) fn drop_frames(&self, expression: &str) {
        self.switch.nft(&format!("add rule bridge lab faults {expression} drop"));
    }

    /// Ends partitions and dropped frames. Loss and delay stay.
    pub(crate) fn heal(&self) {
        self.switch.nft("flush chain bridge lab faults");
    }

    /// Drops this share of all IP packets at random.
    pub(crate) fn set_loss(&self, percent: u8) {
        let rule =
            format!("meta protocol {{ ip, ip6 }} numgen random mod 100 >= {} drop", 100 - percent);
        let rule =
            if percent == 0 { String::new() } else { format!("add rule bridge lab loss {rule}") };
        self.switch.nft(&format!("flush chain bridge lab loss\n{rule}"));
    }

    /// Delays each direction of the machine's link to network 0. Call it once for a machine, before
    /// it sends anything. Not every kernel has netem, so frames take a detour through wirefilter.
    pub(crate) fn delay(&self, machine: &Machine, delay_ms: u32, jitter_ms: u32) {
        let (n, port) = (machine.number, machine.port(0));
        // The far tap takes over the port's name, which the rules for faults match on.
        self.switch.ip(&format!(
            "link set {port} down\nlink set {port} name wire{n}\nlink add name side{n} up type bridge mcast_snooping 0\n\
             tuntap add name near{n} mode tap\ntuntap add name {port} mode tap\n\
             link set wire{n} up master side{n}\nlink set near{n} up master side{n}\nlink set {port} up master net0"
        ));
        let dir = TempDir::new().expect("a scratch directory");
        let socket = dir.path().join("hub").display().to_string();
        // Both tools exit when their input closes, so they cannot outlive the test.
        let start = |program: &str, args: &[&str]| {
            let mut command = self.switch.command(program);
            command.args(args).env("HOME", dir.path()).stdin(Stdio::piped()).stdout(Stdio::null());
            command
                .stderr(Stdio::null())
                .spawn()
                .expect("the lab needs the packages in .ci/packages")
        };
        let hub = start("vde_switch", &["--hub", "--tap", &format!("near{n}"), "--sock", &socket]);
        self.await_forwarding(&format!("near{n}"), || dir.path().join("hub/ctl").exists());
        let (ends, delay) = (format!("{socket}:tap://{port}"), format!("{delay_ms}+{jitter_ms}"));
        let filter = start("wirefilter", &["-v", &ends, "-d", &delay]);
        self.await_forwarding(&port, || true);
        self.delay_lines.lock().expect("no test thread panicked").push((hub, filter, dir));
    }

    fn await_forwarding(&self, port: &str, and: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(20);
        let state = format!("/sys/class/net/{port}/brport/state");
        let forwards = || {
            self.switch.command("cat").arg(&state).output().is_ok_and(|out| out.stdout == b"3\n")
        };
        while !(forwards() && and()) {
            assert!(Instant::now() < deadline, "the delay line did not start; see .ci/packages");
            sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        for (hub, filter, _) in self.delay_lines.get_mut().into_iter().flatten() {
            for child in [filter, hub] {
                let _ = child.kill();
                let _ = child.wait();
            }
        }
    }
}

impl Machine {
    pub(crate) fn ipv4(&self, network: u8) -> String {
        format!("10.77.{network}.{}", self.number)
    }

    pub(crate) fn ipv6(&self, network: u8) -> String {
        format!("fd77:{network}::{}", self.number)
    }

    /// Lets in nothing but replies to this machine's own packets.
    pub(crate) fn firewall(&self) {
        self.nft(
            "table inet firewall { chain input { type filter hook input priority 0; policy drop; \
             iif lo accept; ct state established,related accept; meta l4proto ipv6-icmp accept; }; }",
        );
    }

    fn port(&self, network: u8) -> String {
        format!("m{}n{network}", self.number)
    }
}

impl Deref for Machine {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}
