//! `docs/openapi.json`, made from the types of the calls. Only the tests hold this code.

use std::{env, fs, path::Path};

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use scout_pairing::access::{Action, Principal};
use serde_json::{Map, Value, json};

use super::{
    Call, Event, EventsRequest, Failure, Routes,
    plugins::{DeliverRequest, Undelivered},
    stream,
};
use crate::VERSION;

const UPDATE: &str = "SCOUT_UPDATE=1 cargo test --lib openapi";

pub(super) struct Document {
    paths: Map<String, Value>,
    schemas: SchemaGenerator,
}

impl Document {
    fn of_all_routes() -> Value {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        let mut document = Self { paths: Map::new(), schemas: settings.into_generator() };
        let mut routes: Vec<_> = Routes::all().0.into_iter().collect();
        routes.sort_by_key(|(path, _)| *path);
        for (_, route) in routes {
            (route.describe)(&mut document);
        }
        document.add_stream();
        let mut whole = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Scout",
                "version": VERSION,
                "description": "The API of a Scout node, served on its Unix socket. Times are \
                                milliseconds since 1970. A request field that is not listed is \
                                refused.",
                "license": { "name": "Apache-2.0", "identifier": "Apache-2.0" },
            },
            "servers": [{ "url": "http://scout", "description": "Any host name will do." }],
            "security": [],
            "paths": document.paths,
            "components": { "schemas": document.schemas.take_definitions(true) },
        });
        whole.sort_all_objects();
        whole
    }

    pub(super) fn add<C: Call>(&mut self) {
        if !C::PUBLIC {
            return;
        }
        let request = C::json_schema(&mut self.schemas);
        let about = request.get("description").and_then(Value::as_str).unwrap_or_default();
        let mut operation = self.operation(C::PATH, about, C::ACTION);
        let responses = &mut operation["responses"];
        if C::PATH == DeliverRequest::PATH {
            responses["202"] = self.body::<C::Reply>("It is on disk.");
            responses["409"] = self.body::<Undelivered>("The target cannot take it now.");
            responses["422"] = self.body::<Undelivered>("It was rejected.");
        } else {
            responses["200"] = self.body::<C::Reply>("The reply.");
        }
        if let Some(name) = C::PATH.split(['{', '}']).nth(1) {
            let schema = &request.as_value()["properties"][name];
            operation["parameters"] =
                json!([{ "name": name, "in": "path", "required": true, "schema": schema }]);
        }
        if !C::GET {
            operation["requestBody"] = self.body::<C>("No body is the same as `{}`.");
        }
        let method = if C::GET { "get" } else { "post" };
        self.paths.insert(C::PATH.into(), json!({ method: operation }));
    }

    fn add_stream(&mut self) {
        let about = "Follows the event log as server-sent events.";
        let mut operation = self.operation(stream::PATH, about, EventsRequest::ACTION);
        let start = |name, place| {
            let description = "Starts after this event. Without either, it starts now.";
            let schema = json!({ "type": "integer", "minimum": 0 });
            json!({ "name": name, "in": place, "description": description, "schema": schema })
        };
        operation["parameters"] =
            json!([start("Last-Event-ID", "header"), start("after", "query")]);
        operation["responses"]["200"] = json!({
            "description": "The `data` of each event is one of these.",
            "content": { "text/event-stream": { "schema": self.schemas.subschema_for::<Event>() } },
        });
        self.paths.insert(stream::PATH.into(), json!({ "get": operation }));
    }

    fn operation(&mut self, path: &str, about: &str, action: Action) -> Value {
        let about = about.replace("\n\n", "\0").replace('\n', " ").replace('\0', "\n\n");
        let summary = about.split(". ").next().and_then(|first| first.lines().next());
        let summary = summary.unwrap_or_else(|| panic!("the request of {path} has no doc comment"));
        let words = path.trim_start_matches("/v1").split(['/', '{', '}']).filter(|w| !w.is_empty());
        json!({
            "operationId": words.collect::<Vec<_>>().join("_"),
            "summary": summary.trim_end_matches('.'),
            "description": about,
            "x-workers-may-call": Principal::Worker.may(action),
            "responses": {
                "4XX": self.body::<Failure>("It was refused, and nothing was written."),
                "503": self.body::<Failure>("It cannot be done now."),
            },
        })
    }

    fn body<T: JsonSchema>(&mut self, description: &str) -> Value {
        let schema = self.schemas.subschema_for::<T>();
        json!({ "description": description, "content": { "application/json": { "schema": schema } } })
    }
}

#[test]
fn the_published_document_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/openapi.json");
    let current = format!("{:#}\n", Document::of_all_routes());
    if env::var_os("SCOUT_UPDATE").is_some() {
        fs::write(&file, &current).unwrap();
    }
    let published = fs::read_to_string(file).unwrap_or_default();
    assert!(published == current, "docs/openapi.json is stale; run `{UPDATE}`");
}
