//! Compresses the pages in `web/` and lists them for `gateway::pages`.

use std::{
    env,
    error::Error,
    fmt::Write as _,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write as _,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};

/// A file of any other kind is a tool's, and is left out.
const TYPES: [(&str, &str); 7] = [
    ("css", "text/css; charset=utf-8"),
    ("html", "text/html; charset=utf-8"),
    ("ico", "image/x-icon"),
    ("js", "text/javascript; charset=utf-8"),
    ("png", "image/png"),
    ("svg", "image/svg+xml"),
    ("webmanifest", "application/manifest+json"),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=web");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::from("&[\n");
    for (number, file) in files(Path::new("web"))?.into_iter().enumerate() {
        let known = TYPES.iter().find(|(ending, _)| file.extension() == Some(ending.as_ref()));
        let Some((_, kind)) = known else { continue };
        let content = fs::read(&file)?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&content)?;
        fs::write(out.join(format!("{number}.gz")), gzip.finish()?)?;
        let mut hasher = DefaultHasher::new();
        content.hash(&mut hasher);
        let path = format!("/{}", file.strip_prefix("web")?.display());
        let tag = format!("W/\"{:x}\"", hasher.finish());
        let gzip = format!("include_bytes!(\"{number}.gz\")");
        writeln!(table, "File {{ path: {path:?}, kind: {kind:?}, tag: {tag:?}, gzip: {gzip} }},")?;
    }
    Ok(fs::write(out.join("pages.rs"), table + "]")?)
}

fn files(dir: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == "node_modules" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        match entry.file_type()?.is_dir() {
            true => found.extend(files(&entry.path())?),
            false => found.push(entry.path()),
        }
    }
    found.sort();
    Ok(found)
}
