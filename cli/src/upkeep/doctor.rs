//! `scout doctor`.

use std::process::ExitCode;

use clap::Args;
use scout_node::{
    Client, Home, Refusal, VERSION,
    api::{Finding, Health, MeshDoctorRequest, Runtimes, RuntimesRequest, Severity},
    checkup,
    config::Config,
    control,
    service::{Service, Variables},
};
use serde_json::json;

use crate::{
    Context, Done,
    mesh::render_finding,
    node,
    output::{self, Spinner},
};

const SCHEMA: &str = "scout.doctor.core/v1";
const FIX: &str = "run `scout doctor --fix`";

#[derive(Args)]
#[command(
    after_help = "Without --fix it changes nothing and starts no node. It exits 1 on a failure."
)]
pub(crate) struct Doctor {
    /// Also read the whole store, and list every harness and path
    #[arg(long)]
    detail: bool,
    /// Make the home private, mend the service, and start or restart the node; nothing is deleted
    #[arg(long)]
    fix: bool,
    /// OpenScout's plugins pass it. No fix asks first.
    #[arg(long, short, hide = true)]
    yes: bool,
}

impl Doctor {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let home = &context.home;
        if self.fix {
            home.refuse_worker()?;
        }
        if context.json {
            output::json_line(&json!({"schema": SCHEMA, "phase": "start", "version": VERSION}));
        }
        let work = async {
            let mut findings = self.examine(home).await;
            let (fixed, failed) =
                if self.fix { fix(home, &findings).await } else { <_>::default() };
            if !fixed.is_empty() {
                findings = self.examine(home).await;
            }
            findings.extend(failed);
            (findings, fixed)
        };
        let (findings, fixed) = Spinner::new(!context.json).during("checking", work).await;
        let number = |severity| findings.iter().filter(|f| f.severity == severity).count();
        let (failures, warnings) = (number(Severity::Failure), number(Severity::Warning));
        if context.json {
            let home = home.dir().to_string_lossy();
            let report =
                json!({"ok": failures == 0, "home": home, "findings": findings, "fixed": fixed});
            output::json_line(&json!({"schema": SCHEMA, "phase": "complete", "report": report}));
        } else {
            let fixed = fixed.iter().map(|what| format!("fixed {what}\n"));
            let lines: String = fixed.chain(findings.iter().map(render_finding)).collect();
            let (failures, warnings) =
                (output::count(failures, "failure"), output::count(warnings, "warning"));
            output::report(&format!("{lines}\n{failures}, {warnings}"));
        }
        Ok(ExitCode::from(u8::from(failures > 0)))
    }

    async fn examine(&self, home: &Home) -> Vec<Finding> {
        if let Err(refusal) = home.check_set_up() {
            return vec![refusal.into()];
        }
        let mut findings = Vec::new();
        if self.detail {
            let places =
                [("home", home.dir()), ("socket", &home.socket()), ("log", &home.log_file())];
            findings.extend(
                places.map(|(what, at)| Finding::ok(what, format!("{what}: {}", at.display()))),
            );
        }
        let config = home.config();
        match &config {
            Ok(config) => {
                findings.push(Finding::ok("config", "the config is sound".into()));
                findings.extend(checkup::source_roots(config));
                findings.extend(checkup::hooks(home, config));
                findings.extend(checkup::code(home, config));
            }
            Err(refusal) => findings.push(refusal.clone().into()),
        }
        let config = config.ok();
        findings.push(checkup::permissions(home));
        findings.extend(checkup::disk(home));
        findings.extend(checkup::store(home, self.detail));
        findings.extend(checkup::trust(home));
        findings.push(checkup::service(home, config.as_ref().is_some_and(|c| c.service)).await);
        match node::health(home).await {
            Ok(Some((client, health))) => {
                findings.push(of_node(&health, config.as_ref()));
                if health.version == VERSION {
                    findings.extend(self.ask_node(client, config.is_some()).await);
                }
            }
            Ok(None) => findings.push(match control::pid(home) {
                Some(pid) => Finding::failure(
                    "node_stuck",
                    format!("the node (pid {pid}) does not answer"),
                    FIX,
                ),
                None => Finding::failure("node_stopped", "the node is not running", FIX),
            }),
            Err(refusal) => findings.push(refusal.into()),
        }
        findings
    }

    /// The node looks itself, since its PATH, logins and firewall rules may not be this shell's.
    async fn ask_node(&self, mut client: Client, config_is_sound: bool) -> Vec<Finding> {
        let failed = |refusal: Refusal| vec![refusal.into()];
        let mut findings = Vec::new();
        if config_is_sound {
            let runtimes = client.call(&RuntimesRequest::default()).await;
            findings = runtimes.map_or_else(failed, |runtimes| self.of_harnesses(&runtimes));
        }
        let mesh = client.call(&MeshDoctorRequest {}).await;
        findings.extend(mesh.map_or_else(failed, |mesh| mesh.findings));
        // One machine alone is a sound way to use Scout.
        for unpaired in findings.iter_mut().filter(|finding| finding.code == "not_paired") {
            (unpaired.severity, unpaired.next) = (Severity::Ok, None);
        }
        findings
    }

    /// Never a failure: a machine that only asks needs no harness.
    fn of_harnesses(&self, runtimes: &Runtimes) -> Vec<Finding> {
        let (mut findings, mut usable) = (Vec::new(), Vec::new());
        for runtime in &runtimes.entries {
            let (name, report) = (&runtime.name, &runtime.readiness_report);
            if report.configured {
                usable.push(name.as_str());
            }
            if report.installed && !report.configured {
                let login = report.login_command.as_ref().map(|command| format!("run `{command}`"));
                let (message, cure) =
                    (format!("{name} is logged out"), login.unwrap_or("log in".into()));
                findings.push(Finding::warning("harness_logged_out", message, cure));
            } else if !report.installed && *name == runtimes.default_harness {
                findings.push(Finding::warning(
                    "harness_missing",
                    format!("the default harness, {name}, is not installed on the node's PATH"),
                    "install it and run `scout setup`, or pick another with `scout setup --default-harness`",
                ));
            } else if self.detail {
                let at = report.binary_path.as_ref().map(|path| format!(" at {path}"));
                let message = format!("{name}: {}{}", report.state, at.unwrap_or_default());
                findings.push(Finding::ok("harness", message));
            }
        }
        findings.insert(0, Finding::ok("harnesses", format!("harnesses: {}", usable.join(", "))));
        findings
    }
}

fn of_node(health: &Health, config: Option<&Config>) -> Finding {
    let (name, version) = (&health.node.name, &health.version);
    if version != VERSION {
        let message = format!("the node is Scout {version}, and this command is {VERSION}");
        return Finding::failure("version_skew", message, FIX);
    }
    match config.filter(|config| config.name != *name) {
        Some(Config { name: wanted, .. }) => {
            Finding::warning("node_renamed", format!("the node is still {name}, not {wanted}"), FIX)
        }
        None => Finding::ok(
            "node",
            format!("node {name} answers (Scout {version}, pid {})", health.pid),
        ),
    }
}

/// Returns what was mended, and why the rest could not be.
async fn fix(home: &Home, findings: &[Finding]) -> (Vec<&'static str>, Vec<Finding>) {
    let found = |codes: &[&str]| {
        findings.iter().any(|f| f.severity != Severity::Ok && codes.contains(&f.code.as_str()))
    };
    let mut tried = Vec::new();
    if found(&["permissions"]) {
        tried.push(("made the home private", checkup::make_private(home)));
    }
    // A node that runs is not given up for one that cannot start, nor a damaged store written to.
    if !found(&["config_broken", "store", "store_too_new", "trust", "owner"]) {
        if let Some(service) = Service::installed(home).filter(|_| found(&["service_stale"])) {
            let installed = service.install(Variables::Add).await;
            tried.push(("installed the service again", installed.map(drop)));
        }
        if found(&["node_stopped"]) {
            tried.push(("started the node", control::start(home).await.map(drop)));
        } else if found(&["node_stuck", "version_skew", "node_renamed"]) {
            tried.push(("restarted the node", control::restart(home).await.map(drop)));
        }
    }
    let fixed = tried.iter().filter(|(_, result)| result.is_ok()).map(|(what, _)| *what).collect();
    (fixed, tried.into_iter().filter_map(|(_, result)| Some(result.err()?.into())).collect())
}
