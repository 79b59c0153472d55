//! Settings by their dotted names, for `scout config` and `scout init`.
//!
//! Which keys exist and what they take is decided by the types that read the file, so a key that
//! is missing from [`DEFAULTS`] can still be set.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use scout_broker::refusal::suggestion;
use scout_mesh::private_file;
use serde::Serialize;
use serde_json::{Value as Json, json};
use toml_edit::{Array, DocumentMut, Item, Key, Table, TableLike, Value};

use super::{Config, Fault, File, fault::unknown_field};
use crate::{Home, Refusal, home::file_error};

/// A key that has a value even when it is not set, what it means, and that value.
type Default = (&'static str, &'static str, fn(&Config) -> Json);

const DEFAULTS: &[Default] = &[
    ("node.name", "This machine in addresses", |c| json!(c.name)),
    ("node.source_roots", "Folders that hold projects", |c| json!(c.broker.source_roots)),
    ("node.default_harness", "For an ask that names none", |c| json!(c.broker.default_harness)),
    ("node.service", "Whether `scout setup` installs a service", |c| json!(c.service)),
    ("workers.max", "Turns that run at once", |c| json!(c.broker.limits.workers)),
    ("workers.max_permissions", "The highest mode: read-only, ask, edit or full", |c| {
        json!(c.broker.max_permissions.name())
    }),
    ("workers.idle", "How long an idle session keeps its process", |c| time(c.broker.idle)),
    ("workers.approval_timeout", "When a request that nobody answers is denied", |c| {
        time(c.broker.approval_timeout)
    }),
    ("workers.chain_depth", "Asks in a line, each made by the worker of the one before", |c| {
        json!(c.broker.limits.chain_depth)
    }),
    ("workers.chain_size", "Further asks of one chain", |c| json!(c.broker.limits.chain_size)),
    ("code.max_mib", "The largest tree that is sent or taken", |c| {
        json!(c.broker.code.max_bytes >> 20)
    }),
    ("code.keep_worktrees", "How long a worktree outlives its last turn", |c| {
        time(c.broker.code.keep_worktrees)
    }),
    (
        "code.trust_harness_settings",
        "Whether harnesses load settings from a tree that was sent",
        |c| json!(c.broker.code.trust_harness_settings),
    ),
    ("mesh.mdns", "Find other nodes by mDNS", |c| json!(c.mesh.mdns)),
    ("mesh.beacon", "Find other nodes by broadcast", |c| json!(c.mesh.beacon)),
];

/// These hold tables whose names the user chooses.
const NAMED_TABLES: [&str; 3] = ["harness", "hook", "profile"];
/// Values at or below these names may be keys to something.
const SECRET_NAMES: [&str; 5] = ["env", "headers", "secret", "token", "url"];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    pub value: Json,
    pub is_default: bool,
    #[serde(skip)]
    pub is_secret: bool,
}

/// A dotted name, as TOML would read it.
pub struct Name(Vec<String>);

impl Name {
    /// Scout's own names are read in any case, with dashes or underscores. The user's are kept.
    pub fn parse(typed: &str) -> Result<Self, Refusal> {
        let keys = Key::parse(typed.trim()).map_err(|_| {
            unknown(format!("{typed:?} is no key; write it like workers.max, and the value apart"))
        })?;
        let mut parts: Vec<_> = keys.iter().map(|key| key.get().to_owned()).collect();
        let named = |table: &str| NAMED_TABLES.contains(&&*table.to_lowercase());
        let own = if parts.first().is_some_and(|table| named(table)) { [0, 2] } else { [0, 1] };
        for (_, part) in parts.iter_mut().enumerate().filter(|(at, _)| own.contains(at)) {
            *part = part.to_lowercase().replace('-', "_");
        }
        Ok(Self(parts))
    }

    /// Whether a running node goes on with the old value.
    pub fn needs_restart(&self) -> bool {
        let name = self.to_string();
        self.0[0] == "mesh" || name == "node" || name == "node.name"
    }

    fn is_table(&self) -> bool {
        self.0.len() == 1 + usize::from(NAMED_TABLES.contains(&&*self.0[0]))
    }

    /// Has the file's own types say whether the key exists.
    fn check(&self) -> Result<(), Refusal> {
        let mut probe = DocumentMut::new();
        self.put(&mut probe, Value::from(false))?;
        let Err(error) = toml_edit::de::from_document::<File>(probe) else { return Ok(()) };
        let (name, last) = (self.to_string(), &self.0[self.0.len() - 1]);
        let Some((field, known)) = unknown_field(error.message()) else { return Ok(()) };
        let elsewhere = DEFAULTS.iter().find(|(key, ..)| key.ends_with(&format!(".{last}")));
        let table = self.0.iter().take_while(|part| *part != field).map(|part| format!("{part}."));
        let table: String = table.collect();
        let hint = match elsewhere {
            Some((key, ..)) => format!("; did you mean {key}?"),
            None => suggestion(field, known).replace("mean ", &format!("mean {table}")),
        };
        Err(unknown(format!("there is no setting {name}{hint}")))
    }

    /// The comments around an earlier value stay.
    fn put(&self, document: &mut DocumentMut, mut value: Value) -> Result<(), Refusal> {
        let (table, last) = self.table_in(document)?;
        match table.get_mut(last) {
            Some(Item::Value(earlier)) => {
                *value.decor_mut() = earlier.decor().clone();
                *earlier = value;
            }
            _ => drop(table.insert(last, Item::Value(value))),
        }
        Ok(())
    }

    fn table_in<'d>(
        &self,
        document: &'d mut DocumentMut,
    ) -> Result<(&'d mut dyn TableLike, &str), Refusal> {
        let mut table: &mut dyn TableLike = document.as_table_mut();
        let (tables, last) = self.0.split_at(self.0.len() - 1);
        for part in tables {
            let mut new = Table::new();
            new.set_implicit(true);
            let inner = table.entry(part).or_insert(Item::Table(new)).as_table_like_mut();
            table = inner.ok_or_else(|| unknown(format!("{part} has no keys below it")))?;
        }
        Ok((table, &last[0]))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|part| Key::new(part).to_string()).collect();
        formatter.write_str(&parts.join("."))
    }
}

impl Home {
    /// What the file sets, and the defaults of the rest.
    pub fn settings(&self) -> Result<BTreeMap<String, Setting>, Refusal> {
        let (file, text) = (self.config_file(), self.config_text()?);
        let config = Config::parse(&text, &file)?;
        let set = toml_edit::de::from_str(&text).map_err(|error| Config::broken(&file, &error))?;
        let default = |(key, _, value): &Default| {
            (key.to_string(), Setting { value: value(&config), is_default: true, is_secret: false })
        };
        let mut settings = DEFAULTS.iter().map(default).collect();
        flatten(Vec::new(), set, &mut settings);
        Ok(settings)
    }

    /// One value, the values below a table by their names, or null if it is not set.
    pub fn setting(&self, name: &Name) -> Result<Json, Refusal> {
        name.check()?;
        let mut settings = self.settings()?;
        if let Some(setting) = settings.remove(&name.to_string()) {
            return Ok(setting.value);
        }
        let below = settings.into_iter().filter(|(key, _)| key.starts_with(&format!("{name}.")));
        let below: serde_json::Map<_, _> = below.map(|(key, found)| (key, found.value)).collect();
        Ok(if below.is_empty() { Json::Null } else { below.into() })
    }

    /// Reads `words` in the first way that the key takes: as TOML, as a text or as a list of texts.
    pub fn set(&self, name: &Name, words: &[String]) -> Result<(), Refusal> {
        name.check()?;
        let mut readings: Vec<Value> = Vec::new();
        if let [word] = words {
            let flag = word.trim().to_lowercase().parse::<bool>().ok().map(Value::from);
            readings.extend(flag.or_else(|| word.trim().parse().ok()));
            readings.push(word.into());
        }
        readings.push(Array::from_iter(words).into());
        if name.is_table() {
            // serde would take a list for the table's values in order, and all its keys would go.
            readings.retain(|reading| !reading.is_array());
            readings.push(words.join(" ").into());
        }
        let edited = self.rewrite_config(|document| {
            let mut faults = Vec::new();
            for reading in readings {
                let mut draft = document.clone();
                name.put(&mut draft, reading)?;
                match Config::read(&draft.to_string()) {
                    Ok(_) => return Ok(draft.to_string()),
                    Err(fault) => faults.push(fault),
                }
            }
            // A file that was broken before is not this value's fault.
            Config::parse(&document.to_string(), &self.config_file())?;
            faults.sort_by_key(|fault| fault.is_of_type);
            Err(rejected(name, &faults[0]))
        });
        edited.map(drop)
    }

    /// Returns whether it was set. A key that Scout does not know can be removed too.
    pub fn unset(&self, name: &Name) -> Result<bool, Refusal> {
        let find = |document: &DocumentMut| {
            name.0.iter().try_fold(document.as_item(), |item, part| item.get(part)).cloned()
        };
        let text = self.config_text()?;
        let document = Config::document(&text, &self.config_file())?;
        if find(&document).is_none() {
            return name.check().map(|()| false);
        }
        self.rewrite_config(|mut document| {
            let is_value = find(&document).is_some_and(|item| item.is_value());
            let text = match is_value.then(|| without_line(name, document.clone())).flatten() {
                Some(text) => text,
                None => {
                    let (table, last) = name.table_in(&mut document)?;
                    table.remove(last);
                    document.to_string()
                }
            };
            Config::read(&text).map(|_| text).map_err(|fault| rejected(name, &fault))
        })?;
        Ok(true)
    }

    /// Writes a config in which every default is a comment. Returns where an earlier one went.
    pub fn write_default_config(&self) -> Result<Option<PathBuf>, Refusal> {
        let file = self.config_file();
        let config = Config::parse("", &file)?;
        let mut text = "# Scout's settings. Each comment shows a default.\n".to_owned();
        for (at, (key, meaning, value)) in DEFAULTS.iter().enumerate() {
            let (table, key) = key.split_once('.').unwrap_or_default();
            if at == 0 || !DEFAULTS[at - 1].0.starts_with(table) {
                text += &format!("\n[{table}]\n");
            }
            text += &format!("# {:<32} # {meaning}\n", format!("{key} = {}", value(&config)));
        }
        self.create()?;
        let spare = (1..).map(|n| file.with_extension(format!("toml.{n}"))).find(|f| !f.exists());
        let kept = spare.filter(|_| file.exists());
        let write = || {
            kept.as_ref().map_or(Ok(()), |kept| fs::rename(&file, kept))?;
            private_file::write(&file, text.as_bytes())
        };
        write().map_err(|error| file_error("write", &file, error))?;
        Ok(kept)
    }
}

/// Removing a key from the document would take the comments above it along. `None` where the key
/// has no line of its own.
fn without_line(name: &Name, mut document: DocumentMut) -> Option<String> {
    let mark = format!("removed-{:x}", scout_broker::ids::random());
    name.put(&mut document, mark.as_str().into()).ok()?;
    let text = document.to_string();
    let (marked, kept): (Vec<_>, Vec<_>) =
        text.split_inclusive('\n').partition(|l| l.contains(&mark));
    let (before, after) = marked.first()?.split_once(&mark)?;
    let is_alone = !before.contains('{') && !after.split('#').next()?.contains([',', '}']);
    is_alone.then(|| kept.concat())
}

fn flatten(path: Vec<String>, value: Json, into: &mut BTreeMap<String, Setting>) {
    match value {
        Json::Object(table) => {
            for (key, value) in table {
                flatten([&path[..], &[key]].concat(), value, into);
            }
        }
        Json::Array(tables) if tables.iter().any(Json::is_object) => {
            for (at, table) in tables.into_iter().enumerate() {
                flatten([&path[..], &[at.to_string()]].concat(), table, into);
            }
        }
        value => {
            let is_secret = path.iter().any(|part| SECRET_NAMES.contains(&part.as_str()));
            into.insert(Name(path).to_string(), Setting { value, is_default: false, is_secret });
        }
    }
}

fn time(span: Duration) -> Json {
    json!(humantime::format_duration(span).to_string())
}

fn unknown(message: String) -> Refusal {
    Refusal::new("unknown_key", message).next("`scout config list` shows the settings")
}

fn rejected(name: &Name, fault: &Fault) -> Refusal {
    Refusal::new("invalid_value", format!("{name} was not changed: {}", fault.why))
        .next("`scout config set --help` has examples")
}
