//! Two homes in one file, free of the folders and the ports that they were written with.

use std::{
    fs::{self, File},
    io::Read,
    net::{TcpListener, UdpSocket},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use flate2::read::GzDecoder;

use super::Notes;
use crate::support::Host;

/// Every home's path is this long, so one can take another's place in any file, a store included.
const HOME_BYTES: usize = 24;
const NOTES: &str = "notes.json";

/// `laptop` and `mini`, with nothing in their homes.
pub(super) fn hosts() -> [Host; 2] {
    ["laptop", "mini"].map(|name| {
        let parent = Path::new("/tmp").canonicalize().unwrap();
        let letters = HOME_BYTES - parent.as_os_str().len() - "/scout-".len();
        let dir = tempfile::Builder::new().prefix("scout-").rand_bytes(letters).tempdir_in(parent);
        Host::in_folder(name, dir.unwrap())
    })
}

/// Their nodes must have stopped.
#[cfg(target_os = "linux")]
pub(super) fn pack(hosts: &[Host], notes: &Notes, file: &Path) {
    use std::os::unix::fs::MetadataExt;

    let gzip =
        flate2::write::GzEncoder::new(File::create(file).unwrap(), flate2::Compression::best());
    let mut archive = tar::Builder::new(gzip);
    let mut add = |name: &Path, mode: u32, content: Option<Vec<u8>>| {
        let kind =
            if content.is_some() { tar::EntryType::Regular } else { tar::EntryType::Directory };
        let mut bytes = content.unwrap_or_default();
        for host in hosts {
            replace(&mut bytes, &home(host), &stand_in(host));
        }
        for local in [env!("CARGO_MANIFEST_DIR"), env!("CARGO_BIN_EXE_scout")] {
            let is_local = String::from_utf8_lossy(&bytes).contains(local);
            assert!(!is_local, "{} names {local}", name.display());
        }
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode & 0o777);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &*bytes).unwrap();
    };
    add(NOTES.as_ref(), 0o644, Some(serde_json::to_vec_pretty(notes).unwrap()));
    for host in hosts {
        let mut due = vec![host.path("")];
        while let Some(path) = due.pop() {
            let name = Path::new(&host.name).join(path.strip_prefix(host.path("")).unwrap());
            let meta = path.symlink_metadata().unwrap();
            if meta.is_dir() {
                add(&name, meta.mode(), None);
                let inside = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
                due.extend(inside.filter(|path| belongs(host, path)));
            } else if meta.is_file() {
                add(&name, meta.mode(), Some(fs::read(path).unwrap()));
            }
        }
    }
    archive.into_inner().unwrap().finish().unwrap();
}

/// The witness would rightly call the store a copy and end its open flights, as no upgrade does.
#[cfg(target_os = "linux")]
fn belongs(host: &Host, path: &Path) -> bool {
    let left_out =
        ["bin", "heard", "starts", ".openscout/node/witness", ".openscout/node/node.log"];
    !left_out.iter().any(|name| path == host.path(name))
}

pub(super) fn unpack(file: &Path, hosts: &[Host]) -> Notes {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(file).unwrap()));
    let (mut notes, mut ports) = (None, Ports::default());
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let (name, mut bytes) = (entry.path().unwrap().into_owned(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        for host in hosts {
            replace(&mut bytes, &stand_in(host), &home(host));
        }
        if name == Path::new(NOTES) {
            ports = Ports::for_those_in(&serde_json::from_slice::<Notes>(&bytes).unwrap());
            notes = Some(serde_json::from_slice(&ports.moved(bytes)).unwrap());
            continue;
        }
        let place = |host: &Host| Some(host.path("").join(name.strip_prefix(&host.name).ok()?));
        let path = hosts.iter().find_map(place).unwrap();
        match entry.header().entry_type().is_dir() {
            true => fs::create_dir_all(&path).unwrap(),
            false => fs::write(&path, ports.moved(bytes)).unwrap(),
        }
        let mode = entry.header().mode().unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }
    notes.unwrap()
}

/// A free port for each old one, which may be in use, even by another copy with the same keys.
#[derive(Default)]
struct Ports(Vec<(String, String, (TcpListener, UdpSocket))>);

impl Ports {
    fn for_those_in(notes: &Notes) -> Self {
        let free = || {
            let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = tcp.local_addr().unwrap();
            Some((address.port(), (tcp, UdpSocket::bind(address).ok()?)))
        };
        let free = std::iter::repeat_with(free).flatten();
        let pairs = notes.ports.iter().zip(free);
        Self(pairs.map(|(old, (new, held))| (old.to_string(), new.to_string(), held)).collect())
    }

    /// Only JSON names ports.
    fn moved(&self, bytes: Vec<u8>) -> Vec<u8> {
        if !bytes.starts_with(b"{") {
            return bytes;
        }
        let is_break = |c: char| !c.is_ascii_alphanumeric();
        let text = String::from_utf8(bytes).unwrap();
        let pieces = text.split_inclusive(is_break).map(|piece| {
            let port = self.0.iter().find(|(old, ..)| old == piece.trim_end_matches(is_break));
            port.map_or_else(|| piece.to_owned(), |(old, new, _)| piece.replace(old, new))
        });
        pieces.collect::<String>().into()
    }
}

fn home(host: &Host) -> String {
    host.path("").to_str().unwrap().trim_end_matches('/').to_owned()
}

fn stand_in(host: &Host) -> String {
    format!("{:_<HOME_BYTES$}", format!("/home/{}", host.name))
}

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    }
}
