//! Matching a model as the user typed it to the harness's own list.

const VENDORS: [&str; 4] = ["claude-", "gpt-", "openai-", "anthropic-"];
const FAMILIES: [&str; 7] = ["fable", "opus", "sonnet", "haiku", "mini", "nano", "pro"];

/// The listed id that `typed` means, or `typed` itself. Of equally good matches the first wins,
/// because harnesses list their preferred models first.
pub(super) fn resolve(typed: &str, listed: &[String]) -> String {
    let wanted = normalise(typed);
    let ranked = listed.iter().filter_map(|id| Some((distance(typed, &wanted, id)?, id)));
    ranked.min_by_key(|(distance, _)| *distance).map_or(typed, |(_, id)| id).to_owned()
}

fn distance(typed: &str, wanted: &str, id: &str) -> Option<usize> {
    let name = normalise(id.rsplit('/').next().unwrap_or(id));
    let bare = VENDORS.iter().find_map(|vendor| name.strip_prefix(vendor)).unwrap_or(&name);
    let family = bare.split('-').skip_while(|word| !FAMILIES.contains(word)).collect::<Vec<_>>();
    // `5.6` means `gpt-5.6-sol`, but `5` does not: a name may follow, and more version may not.
    let variant_of = |id: &str| {
        let rest = id.strip_prefix(wanted).and_then(|rest| rest.strip_prefix('-'));
        wanted.ends_with(|last: char| last.is_ascii_digit())
            && rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_alphabetic()))
    };
    let tests = [
        id == typed,
        normalise(id) == wanted,
        name == wanted,
        bare == wanted,
        !family.is_empty() && family.join("-") == wanted,
        family.first() == Some(&wanted),
        variant_of(&name) || variant_of(bare),
    ];
    tests.iter().position(|&passed| passed)
}

/// As in an address, where `gpt-5.5` is written `gpt-5-5`.
fn normalise(id: &str) -> String {
    let words = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn short_names_find_listed_models_and_others_pass_through() {
        let listed = "gpt-5.6-sol gpt-5.6-terra gpt-5.5-mini gpt-5.5 claude-opus-5-1 \
                      claude-opus-4-8 acme/coder";
        let listed: Vec<_> = listed.split(' ').map(String::from).collect();
        for (typed, meant) in [
            ("5.5", "gpt-5.5"),
            ("gpt-5-5", "gpt-5.5"),
            ("5.6", "gpt-5.6-sol"),
            ("mini", "gpt-5.5-mini"),
            ("Opus", "claude-opus-5-1"),
            ("opus-4.8", "claude-opus-4-8"),
            ("coder", "acme/coder"),
            ("5", "5"),
            ("My-Model", "My-Model"),
        ] {
            assert_eq!(resolve(typed, &listed), meant);
        }
    }
}
