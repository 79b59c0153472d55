//! Sets one entry in a config file and leaves every other byte as it is.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use scout_broker::harness::TOOL_SERVER;
use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, ser::ValueSerializer};

const BOM: char = '\u{feff}';

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// With comments and trailing commas.
    Json,
    Toml,
}

impl Format {
    pub(super) fn read(self, text: &str) -> Result<Value, String> {
        let text = text.trim_start_matches(BOM);
        match self {
            Self::Json => Ok(json(text)?.to_serde_value().unwrap_or_default()),
            Self::Toml => toml_edit::de::from_str(text).map_err(|error| {
                // Its own report quotes the line, which may hold a key.
                let before = error.span().and_then(|span| text.get(..span.start));
                let line = before.unwrap_or_default().matches('\n').count() + 1;
                format!("{} on line {line}", error.message())
            }),
        }
    }

    pub(super) fn with_entry(
        self,
        text: &str,
        section: &str,
        entry: &Value,
    ) -> Result<String, String> {
        let body = text.trim_start_matches(BOM);
        let edited = match self {
            Self::Json => set_json(body, section, entry),
            Self::Toml => set_toml(body, section, entry),
        };
        Ok(text[..text.len() - body.len()].to_owned() + &edited?)
    }
}

fn json(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| error.to_string())
}

fn set_json(text: &str, section: &str, entry: &Value) -> Result<String, String> {
    let root = json(text)?;
    let config = root.object_value_or_create().ok_or("it does not hold an object")?;
    let servers = config.object_value_or_create(section);
    let servers = servers.ok_or_else(|| format!("{section} is not an object"))?;
    match servers.get(TOOL_SERVER) {
        Some(old) => old.set_value(json_input(entry)),
        None => drop(servers.append(TOOL_SERVER, json_input(entry))),
    }
    Ok(root.to_string())
}

/// An entry holds only text, lists and objects.
fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(k, v)| (k.clone(), json_input(v))).collect())
        }
        text => text.as_str().unwrap_or_default().into(),
    }
}

fn set_toml(text: &str, section: &str, entry: &Value) -> Result<String, String> {
    let mut config = text.parse::<DocumentMut>().map_err(|error| error.message().to_owned())?;
    let entry = entry.serialize(ValueSerializer::new()).map_err(|error| error.to_string())?;
    let mut entry = Item::Value(entry);
    // Comments at the end would otherwise come to stand under the new table.
    let ending = config.trailing().as_str().unwrap_or_default().to_owned();
    let blank = if text.is_empty() { "" } else { "\n" };
    let servers = config.entry(section).or_insert_with(|| {
        let mut servers = Table::new();
        servers.set_implicit(true);
        servers.into()
    });
    let mut moved_ending = false;
    if let Some(servers) = servers.as_table() {
        let mut table = entry.into_table().unwrap_or_default();
        if let Some(old) = servers.get(TOOL_SERVER).and_then(Item::as_table) {
            *table.decor_mut() = old.decor().clone();
            table.set_position(old.position());
        } else {
            let break_ = if ending.is_empty() || ending.ends_with('\n') { "" } else { "\n" };
            table.decor_mut().set_prefix(format!("{ending}{break_}{blank}"));
            table.set_position(Some(isize::MAX));
            moved_ending = true;
        }
        entry = table.into();
    }
    let servers = servers.as_table_like_mut().ok_or_else(|| format!("{section} is not a table"))?;
    servers.insert(TOOL_SERVER, entry);
    if moved_ending {
        config.set_trailing("");
    }
    // toml_edit ends each line with a bare line feed.
    let crlf = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    let edited = config.to_string();
    Ok(if crlf { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}
