//! OpenSSH between the two hosts, as a peer to time: a server of its own with scratch keys, and
//! one connection that every command shares.

use std::{fs, net::TcpStream, path::PathBuf, process::Command};

use crate::{
    asks::Pair,
    support::{Background, Run, wait_until},
};

/// From laptop, the host `mini` is the other one. Both ends stop when this is dropped.
pub(crate) struct Ssh<'a> {
    pair: &'a Pair,
    config: PathBuf,
    _master: Background,
    _server: Background,
}

impl<'a> Ssh<'a> {
    pub(crate) fn connect(pair: &'a Pair) -> Self {
        let Pair { laptop, mini, machines, .. } = pair;
        let address = machines[1].ipv4(0);
        for host in [laptop, mini] {
            let make =
                host.program("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", "key"]).output();
            Run::from(make.expect("it needs the packages in .ci/packages")).ok();
        }
        let (here, there) = (laptop.path(""), mini.path(""));
        let (here, there) = (here.display(), there.display());
        mini.write("authorized", laptop.read("key.pub"));
        laptop.write("known", format!("{address} {}", mini.read("key.pub")));
        let server_config = mini.write(
            "sshd_config",
            format!(
                "ListenAddress {address}\nHostKey {there}key\nAuthorizedKeysFile {there}authorized\n\
                 PidFile none\nStrictModes no\nPasswordAuthentication no\nPermitUserRC no\n\
                 KbdInteractiveAuthentication no\nSetEnv HOME={there}\n"
            ),
        );
        let config = laptop.write(
            "ssh_config",
            format!(
                "Host mini\nHostName {address}\nIdentityFile {here}key\nIdentitiesOnly yes\n\
                 IdentityAgent none\nUserKnownHostsFile {here}known\nGlobalKnownHostsFile none\n\
                 BatchMode yes\nControlPath {here}shared\n"
            ),
        );
        // The empty folder that sshd confines itself to, which its service would have made.
        fs::create_dir_all("/run/sshd").unwrap();
        let mut server = mini.program("/usr/sbin/sshd");
        server.args(["-D", "-e", "-f"]).arg(server_config);
        let server = Background::start(server);
        wait_until("sshd listens", || {
            machines[0].enter(|| TcpStream::connect((&*address, 22)).is_ok())
        });
        let mut master = laptop.program("ssh");
        master.arg("-F").arg(&config).args(["-M", "-N", "mini"]);
        let master = Background::start(master);
        wait_until("the connection is shared", || laptop.path("shared").exists());
        Self { pair, config, _master: master, _server: server }
    }

    /// `ssh mini SCRIPT`, to be run inside [`Pair::on_laptop`].
    pub(crate) fn command(&self, script: &str) -> Command {
        let mut command = self.pair.laptop.program_here("ssh");
        command.arg("-F").arg(&self.config).args(["mini", script]);
        command
    }

    /// The same for `rsync FROM TO`, which mirrors a folder.
    pub(crate) fn rsync(&self, from: &str, to: &str) -> Command {
        let mut command = self.pair.laptop.program_here("rsync");
        let shell = format!("ssh -F {}", self.config.display());
        command.args(["--archive", "--delete", "--rsh", &shell, from, to]);
        command
    }
}
