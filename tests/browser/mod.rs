//! Chromium on a machine of the lab. It needs root, `.ci/packages` and `.ci/install-browser`.
//!
//! Each step waits for its element. It fails if the page has thrown, broken its security policy or
//! called another origin.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{lab::Namespace, support::Host};

const NEEDS: &str = "the browser needs chromium and `.ci/install-browser`";

pub(crate) struct Browser {
    driver: RefCell<(Child, BufReader<ChildStdout>)>,
    _home: Host,
}

/// Playwright's selector for an element by its role and its whole accessible name.
pub(crate) fn named(role: &str, name: &str) -> String {
    format!("role={role}[name={name:?}]")
}

impl Browser {
    /// With a touch screen of 390 by 800.
    pub(crate) fn phone(machine: &Namespace) -> Self {
        Self::start(machine, "phone")
    }

    pub(crate) fn desktop(machine: &Namespace) -> Self {
        Self::start(machine, "desktop")
    }

    fn start(machine: &Namespace, form: &str) -> Self {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser");
        let home = Host::bare(form, Some(machine.name()));
        let mut node = home.program(dir.join("node_modules/.bin/node"));
        node.arg(dir.join("driver.js")).args(["/usr/bin/chromium", form]);
        let mut child = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(NEEDS);
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self { driver: RefCell::new((child, replies)), _home: home }
    }

    /// Runs a verb of `driver.js`, given as `[verb, arguments…]`.
    #[track_caller]
    pub(crate) fn step(&self, step: &Value) -> Value {
        let ((child, replies), mut line) = (&mut *self.driver.borrow_mut(), String::new());
        writeln!(child.stdin.as_mut().unwrap(), "{step}").expect(NEEDS);
        replies.read_line(&mut line).unwrap();
        let mut reply: Value = serde_json::from_str(&line).expect(NEEDS);
        if let Some(error) = reply["error"].as_str() {
            panic!("{:.300}: {error}", step.to_string());
        }
        reply["value"].take()
    }

    #[track_caller]
    pub(crate) fn open(&self, url: &str) {
        self.step(&json!(["open", url]));
    }

    #[track_caller]
    pub(crate) fn tap(&self, selector: &str) {
        self.step(&json!(["tap", selector]));
    }

    #[track_caller]
    pub(crate) fn fill(&self, label: &str, text: &str) {
        self.step(&json!(["fill", named("textbox", label), text]));
    }

    #[track_caller]
    pub(crate) fn sees(&self, selector: &str) {
        self.step(&json!(["sees", selector]));
    }

    /// Waits until nothing matches.
    #[track_caller]
    pub(crate) fn misses(&self, selector: &str) {
        self.step(&json!(["misses", selector]));
    }

    #[track_caller]
    pub(crate) fn text(&self, selector: &str) -> String {
        self.step(&json!(["text", selector])).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn evaluate(&self, script: &str) -> Value {
        self.step(&json!(["evaluate", script]))
    }
}

impl Drop for Browser {
    /// The driver closes Chromium when its input ends.
    fn drop(&mut self) {
        let _ = self.driver.get_mut().0.wait();
    }
}
