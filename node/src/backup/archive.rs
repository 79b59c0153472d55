//! A backup's file: a tar archive whose first entry lists the others with their checksums.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions},
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use data_encoding::HEXLOWER;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::{Refusal, VERSION};

const MANIFEST: &str = "scout-backup.json";
const FORMAT: u32 = 1;
const MAX_MANIFEST_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    format: u32,
    pub version: String,
    pub node_name: String,
    pub created_at: u64,
    /// The SHA-256 of each file, by its path in the home.
    files: BTreeMap<String, String>,
}

/// Packs those of `names` that `dir` holds.
pub(super) fn pack(dir: &Path, names: &[String], node: String, to: &File) -> io::Result<Manifest> {
    let mut files = BTreeMap::new();
    for name in names.iter().filter(|name| dir.join(name).exists()) {
        files.insert(name.clone(), checksum(&dir.join(name))?);
    }
    let created_at = scout_broker::ids::now();
    let manifest =
        Manifest { format: FORMAT, version: VERSION.into(), node_name: node, created_at, files };
    let mut archive = tar::Builder::new(BufWriter::new(to));
    let mut append = |name: &str, length: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_mtime(created_at / 1000);
        archive.append_data(&mut header, name, content)
    };
    let json = serde_json::to_vec_pretty(&manifest)?;
    append(MANIFEST, json.len() as u64, &mut &json[..])?;
    for name in manifest.files.keys() {
        let mut file = File::open(dir.join(name))?;
        append(name, file.metadata()?.len(), &mut file)?;
    }
    archive.into_inner()?.flush()?;
    Ok(manifest)
}

/// Writes only files that belong in a backup, and succeeds only if all are as they were packed.
pub(super) fn unpack(backup: &Path, dir: &Path) -> Result<Manifest, Refusal> {
    let file = File::open(backup).map_err(|error| unusable(backup, "cannot be read", &error))?;
    let damaged = |why: &dyn std::fmt::Display| unusable(backup, "is damaged", why);
    let mut archive = tar::Archive::new(BufReader::new(file));
    let mut entries = archive.entries().map_err(|error| damaged(&error))?.raw(true);
    let first = entries.next().and_then(Result::ok);
    let Some(first) = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes()) else {
        let why = "it is not a file that `scout backup` wrote, or it has been compressed since";
        return Err(unusable(backup, "is no backup", &why));
    };
    let json: serde_json::Value =
        serde_json::from_reader(first.take(MAX_MANIFEST_BYTES)).map_err(|error| damaged(&error))?;
    if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        return Err(too_new(backup));
    }
    let manifest = Manifest::deserialize(json).map_err(|error| damaged(&error))?;
    let mut missing = manifest.files.clone();
    for entry in entries {
        let mut entry = entry.map_err(|error| damaged(&error))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let Some(expected) = missing.remove(&name).filter(|_| super::belongs(&name)) else {
            return Err(damaged(&format_args!("{name:?} does not belong in it")));
        };
        let path = dir.join(&name);
        let mut write = || {
            std::fs::create_dir_all(path.parent().unwrap_or(dir))?;
            let mut file =
                OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
            io::copy(&mut entry, &mut file)?;
            file.sync_all().and_then(|()| checksum(&path))
        };
        if write().map_err(|error| unusable(backup, "cannot be unpacked", &error))? != expected {
            return Err(damaged(&format_args!("{name} is not as it was written")));
        }
    }
    match missing.keys().next() {
        Some(name) => Err(damaged(&format_args!("{name} is missing"))),
        None => Ok(manifest),
    }
}

pub(super) fn unusable(backup: &Path, what: &str, why: &dyn std::fmt::Display) -> Refusal {
    Refusal::new("backup_unusable", format!("{} {what}: {why}", backup.display()))
        .next("nothing was changed; run `scout restore` with another backup")
}

pub(super) fn too_new(backup: &Path) -> Refusal {
    Refusal::new("backup_too_new", format!("{} is from a newer Scout", backup.display()))
        .next("nothing was changed; install the newer Scout, then run `scout restore` again")
}

fn checksum(path: &Path) -> io::Result<String> {
    let (mut file, mut sum, mut buffer) = (File::open(path)?, Context::new(&SHA256), [0; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        sum.update(&buffer[..length]);
    }
    Ok(HEXLOWER.encode(sum.finish().as_ref()))
}
