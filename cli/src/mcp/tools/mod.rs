//! The tools. Each is a struct of arguments, whose doc comments are what the model reads.
//!
//! Every word here is paid for in each agent's context. A test keeps the list under 12 KB.

mod agents;
mod asks;
mod changes;
mod messages;

use std::{pin::Pin, sync::Arc};

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::{JsonSchema, generate::SchemaSettings};
use scout_broker::refusal::suggestion;
use scout_node::Refusal;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::seat::Seat;

pub(super) const ALL: &[Entry] = &[
    entry::<asks::Ask>(),
    entry::<asks::Get>(),
    entry::<asks::Wait>(),
    entry::<asks::Cancel>(),
    entry::<changes::Diff>(),
    entry::<changes::Apply>(),
    entry::<messages::SendMessage>(),
    entry::<messages::Reply>(),
    entry::<messages::Inbox>(),
    entry::<messages::Channel>(),
    entry::<messages::Notify>(),
    entry::<messages::Consult>(),
    entry::<agents::Whoami>(),
    entry::<agents::Search>(),
    entry::<agents::Resolve>(),
    entry::<agents::Hosts>(),
    entry::<agents::ReplyContext>(),
];

pub(super) const CHANNEL: &[Entry] =
    &[entry::<messages::ChannelSend>(), entry::<messages::ChannelReply>()];

/// OpenScout's clients pass these to any tool. Those that have no use for one ignore it.
const AMBIENT: [&str; 2] = ["currentDirectory", "senderId"];

type Report = Result<Value, Refusal>;
type Running = Pin<Box<dyn Future<Output = Report> + Send>>;

trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const READ_ONLY: bool = false;

    /// The future is dropped if the client gives up on the call.
    fn run(self, seat: Arc<Seat>) -> impl Future<Output = Report> + Send;
}

pub(super) struct Entry {
    pub(super) name: &'static str,
    read_only: bool,
    schema: fn() -> JsonObject,
    run: fn(Arc<Seat>, Value) -> serde_json::Result<Running>,
}

const fn entry<T: Tool>() -> Entry {
    Entry {
        name: T::NAME,
        read_only: T::READ_ONLY,
        schema: schema::<T>,
        run: |seat, arguments| Ok(Box::pin(serde_json::from_value::<T>(arguments)?.run(seat))),
    }
}

impl Entry {
    pub(super) fn describe(&self) -> model::Tool {
        let mut schema = (self.schema)();
        let description = schema.remove("description").unwrap_or_default();
        let description = description.as_str().unwrap_or_default().to_owned();
        let mut tool = model::Tool::new(self.name, description, schema);
        tool.annotations = self.read_only.then(|| ToolAnnotations::new().read_only(true));
        tool
    }

    pub(super) async fn call(&self, seat: Arc<Seat>, mut arguments: JsonObject) -> Report {
        let invalid = |why: String| {
            Refusal::new("invalid_request", format!("{}: {why}", self.name))
                .next("call it again with the arguments of its schema")
        };
        // Models fill in arguments that they have no use for.
        arguments.retain(|_, value| !value.is_null() && *value != "");
        let schema = (self.schema)();
        let known = || schema["properties"].as_object().into_iter().flat_map(JsonObject::keys);
        let is_known =
            |name: &&String| known().any(|it| it == *name) || AMBIENT.contains(&&***name);
        if let Some(name) = arguments.keys().find(|name| !is_known(name)) {
            let hint = suggestion(name, known().map(String::as_str));
            return Err(invalid(format!("there is no argument {name}{hint}")));
        }
        (self.run)(seat, arguments.into()).map_err(|error| invalid(error.to_string()))?.await
    }
}

fn schema<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::default().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    shorten(&mut schema);
    let mut schema = schema.as_object_mut().map(std::mem::take).unwrap_or_default();
    let properties = schema.entry("properties").or_insert_with(|| JsonObject::new().into());
    // An ask's wishes are listed beside its other fields, and nowhere as a group.
    properties.as_object_mut().map(|properties| properties.shift_remove("wishes"));
    schema
}

/// Drops what tells a model nothing, and the unions that some providers refuse.
fn shorten(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(mut choices)) = schema.remove("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        match &mut choices[..] {
            [Value::Object(only)] => {
                only.append(schema);
                *schema = std::mem::take(only);
            }
            _ => drop(schema.insert("anyOf".into(), choices.into())),
        }
    }
    let noise = ["title", "format", "default", "minimum", "additionalProperties"];
    schema.retain(|key, _| !noise.contains(&key.as_str()));
    for (key, value) in schema {
        match (key.as_str(), &mut *value) {
            ("type", Value::Array(types)) => *value = types.swap_remove(0),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("properties", Value::Object(all)) => all.values_mut().for_each(shorten),
            ("items", items) => shorten(items),
            _ => {}
        }
    }
}

/// One object from the fields of two.
fn merged(first: impl Serialize, second: Value) -> Value {
    match (serde_json::json!(first), second) {
        (Value::Object(mut fields), Value::Object(more)) => {
            fields.extend(more);
            fields.into()
        }
        (first, _) => first,
    }
}
