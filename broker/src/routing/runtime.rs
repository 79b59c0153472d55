//! Settles the harness, model, effort and permission mode, and refuses what cannot work.

use std::collections::BTreeMap;

use super::{Place, Wishes};
use crate::{
    Directory, Profile, Refusal,
    address::{Address, normalise},
    directory::Offer,
    flight::{Assignment, Choice, Source},
    refusal::suggestion,
    turn::Permissions,
};

pub const EFFORTS: [&str; 8] =
    ["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"];
/// How a model's name starts when it plainly belongs to the other vendor's harness.
const FOREIGN_MODELS: [(&str, &[&str]); 2] =
    [("claude", &["gpt"]), ("codex", &["claude", "fable", "opus", "sonnet", "haiku"])];

#[derive(Debug)]
pub(crate) struct Runtime {
    pub harness: Choice,
    pub model: Option<Choice>,
    pub effort: Option<Choice>,
    pub permissions: Permissions,
    pub unenforced: bool,
}

/// `session` is the runtime of the session that the ask continues. `ceiling` is the mode of the
/// worker that asks.
pub(crate) fn choose(
    wishes: &Wishes,
    address: &Address,
    own_profiles: &BTreeMap<String, Profile>,
    place: &Place,
    session: Option<&Assignment>,
    ceiling: Option<Permissions>,
) -> Result<Runtime, Refusal> {
    let directory = place.directory()?;
    let (mut harness, mut model, mut effort) =
        (Slot::new("harness"), Slot::new("model"), Slot::new("effort"));
    harness.fill(wishes.harness.as_deref(), Source::Flag)?;
    model.fill(wishes.model.as_deref(), Source::Flag)?;
    effort.fill(wishes.effort.as_deref(), Source::Flag)?;
    harness.fill(address.harness.as_deref(), Source::Literal)?;
    model.fill(address.model.as_deref(), Source::Literal)?;
    if let Some(literal) = &wishes.runtime {
        let parts = split_literal(literal)?;
        for (slot, part) in [&mut harness, &mut model, &mut effort].into_iter().zip(parts) {
            slot.fill(Some(part), Source::Literal)?;
        }
    }
    let mut profile = Slot::new("profile");
    profile.fill(wishes.profile.as_deref(), Source::Flag)?;
    profile.fill(address.profile.as_deref(), Source::Literal)?;
    if let Some(name) = profile.choice {
        let profile = find_profile(&name.value, own_profiles, directory)?;
        harness.fill(Some(&profile.harness), Source::Profile)?;
        model.fill(profile.model.as_deref(), Source::Profile)?;
        effort.default(profile.effort.as_deref(), Source::Profile);
    }
    if let Some(session) = session {
        harness.fill(Some(&session.harness.value), Source::Endpoint)?;
        model.default(session.model.as_ref().map(|choice| &*choice.value), Source::Endpoint);
        effort.default(session.effort.as_ref().map(|choice| &*choice.value), Source::Endpoint);
    }
    let default = || Choice { value: directory.default_harness.clone(), source: Source::Config };
    let usual = session.map_or(Permissions::Ask, |session| session.permissions);
    let cap = ceiling.unwrap_or(Permissions::Full).min(directory.max_permissions);
    let mut runtime = Runtime {
        harness: harness.choice.unwrap_or_else(default),
        model: model.choice,
        effort: effort.choice,
        permissions: wishes.permissions.unwrap_or(usual.min(cap)),
        unenforced: false,
    };
    if let Some(ceiling) = ceiling.filter(|ceiling| runtime.permissions > *ceiling) {
        let message = format!("a worker in {} mode cannot ask for more", ceiling.name());
        return Err(Refusal::new("permissions_capped", message).next("leave --permissions out"));
    }
    let offer = check_offer(&runtime.harness.value, runtime.permissions, directory, &place.name)?;
    let asked_for = wishes.permissions.is_some_and(|mode| !offer.permissions.contains(&mode));
    if asked_for || escapes(offer, runtime.permissions, cap) {
        return Err(unenforceable(&runtime.harness.value, runtime.permissions, offer));
    }
    runtime.unenforced = offer.lacks(runtime.permissions);
    check_model(&runtime, offer)?;
    check_effort(&runtime, offer)?;
    Ok(runtime)
}

/// What the executor checks again when the run starts, since its settings may have changed.
pub(crate) fn check_offer<'a>(
    harness: &str,
    permissions: Permissions,
    directory: &'a Directory,
    node: &str,
) -> Result<&'a Offer, Refusal> {
    let Some(offer) = directory.harnesses.get(harness) else {
        let hint = suggestion(harness, directory.harnesses.keys().map(String::as_str));
        let message = format!("{node} has no harness named {harness}{hint}");
        return Err(Refusal::new("unsupported_harness", message)
            .next(format!("`scout runtimes --on {node}` lists them")));
    };
    if let Some(missing) = &offer.missing {
        return Err(Refusal::new("harness_missing", format!("on {node}, {missing}"))
            .next(format!("or pick another with --harness; see `scout runtimes --on {node}`")));
    }
    if permissions > directory.max_permissions {
        let (wanted, most) = (permissions.name(), directory.max_permissions.name());
        let message = format!("{node} allows at most the {most} mode, not {wanted}");
        return Err(Refusal::new("permissions_capped", message).next(format!(
            "its owner can set max_permissions = \"{wanted}\" under [workers] in its config.toml"
        )));
    }
    if escapes(offer, permissions, directory.max_permissions) {
        return Err(unenforceable(harness, permissions, offer));
    }
    Ok(offer)
}

/// An agent that cannot enforce `ask` still runs in it by default, passing on whatever it does
/// ask. It may edit unasked, so it must not run under a cap that forbids that. A command has no
/// modes: its owner chose what it does.
fn escapes(offer: &Offer, mode: Permissions, cap: Permissions) -> bool {
    let tolerated = mode == Permissions::Ask && cap >= Permissions::Edit;
    offer.lacks(mode) && !tolerated
}

fn unenforceable(harness: &str, mode: Permissions, offer: &Offer) -> Refusal {
    Refusal::new(
        "unsupported_permissions",
        format!("{harness} cannot enforce the {} mode", mode.name()),
    )
    .candidates(offer.permissions.iter().map(|mode| mode.name().to_owned()))
    .next("change or leave out --permissions, or pick another harness from `scout runtimes`")
}

fn check_model(runtime: &Runtime, offer: &Offer) -> Result<(), Refusal> {
    let (harness, Some(model)) = (&runtime.harness.value, &runtime.model) else { return Ok(()) };
    let model = &model.value;
    if !offer.takes_model {
        return Err(Refusal::new(
            "unsupported_model_dimension",
            format!("{harness} takes no model"),
        )
        .next("leave the model out, or pick another harness from `scout runtimes`"));
    }
    if model.starts_with('-') || model.contains(char::is_control) {
        return Err(Refusal::new("invalid_request", format!("{model:?} is no model name"))
            .next("`scout runtimes` lists the models"));
    }
    let name = normalise(model);
    let foreign = |(owner, starts): &(&str, &[&str])| {
        owner == harness && starts.contains(&name.split('-').next().unwrap_or_default())
    };
    if FOREIGN_MODELS.iter().any(foreign) {
        return Err(Refusal::new(
            "model_harness_mismatch",
            format!("{harness} does not run {model}"),
        )
        .next("name its harness with --harness; `scout runtimes` lists the models"));
    }
    Ok(())
}

fn check_effort(runtime: &Runtime, offer: &Offer) -> Result<(), Refusal> {
    let (harness, Some(effort)) = (&runtime.harness.value, &runtime.effort) else { return Ok(()) };
    let next = match effort.source {
        Source::Literal => {
            "change the last part of the runtime, or give a model with a slash as --model"
        }
        _ => "change or leave out --effort",
    };
    let effort = &effort.value;
    if offer.efforts.contains(effort) {
        return Ok(());
    }
    let refusal = match EFFORTS.contains(&effort.as_str()) {
        true => Refusal::new(
            "reasoning_effort_harness_mismatch",
            format!("{harness} does not take the effort {effort}"),
        ),
        false => Refusal::new("unsupported_reasoning_effort", format!("{effort} is no effort")),
    };
    Err(refusal.candidates(offer.efforts.clone()).next(next))
}

fn split_literal(literal: &str) -> Result<Vec<&str>, Refusal> {
    let parts: Vec<_> = literal.split('/').map(str::trim).collect();
    if parts.len() > 3 || parts.contains(&"") {
        return Err(Refusal::new("invalid_request", format!("{literal:?} is no runtime"))
            .next("write harness/model/effort, or pass a model with a slash as --model"));
    }
    Ok(parts)
}

/// The asker's own profiles come before the executor's.
fn find_profile<'a>(
    name: &str,
    own: &'a BTreeMap<String, Profile>,
    directory: &'a Directory,
) -> Result<&'a Profile, Refusal> {
    own.get(name).or_else(|| directory.profiles.get(name)).ok_or_else(|| {
        Refusal::new("unknown_profile", format!("no profile is named {name}"))
            .candidates(own.keys().cloned())
            .next(format!("use one of these, or add [profile.{name}] to config.toml"))
    })
}

/// One dimension. It may be given twice, but not contradicted.
struct Slot {
    name: &'static str,
    choice: Option<Choice>,
}

impl Slot {
    fn new(name: &'static str) -> Self {
        Self { name, choice: None }
    }

    fn fill(&mut self, value: Option<&str>, source: Source) -> Result<(), Refusal> {
        self.default(value, source);
        match (&self.choice, value) {
            (Some(first), Some(value))
                if normalise(&first.value) != normalise(&self.tidy(value)) =>
            {
                let (name, first) = (self.name, &first.value);
                let message = match source {
                    Source::Endpoint => format!("that session runs on {value}, not {first}"),
                    Source::Profile => format!("the profile has the {name} {value}, not {first}"),
                    _ => format!("the {name} is given as both {first} and {value}"),
                };
                Err(Refusal::new("runtime_conflict", message)
                    .next(format!("run `scout ask` again with one {name}")))
            }
            _ => Ok(()),
        }
    }

    fn default(&mut self, value: Option<&str>, source: Source) {
        if self.choice.is_none() {
            self.choice = value.map(|value| Choice { value: self.tidy(value), source });
        }
    }

    fn tidy(&self, value: &str) -> String {
        match (self.name, normalise(value)) {
            ("model", _) => value.trim().to_owned(),
            ("harness", name) if name == "oc" => "opencode".to_owned(),
            (_, name) => name,
        }
    }
}
