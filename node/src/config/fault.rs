//! What is wrong with a config, in words for people who do not know the parsers' own.

use scout_broker::refusal::suggestion;

const COUNT: &str = "a whole number, 1 or more";
const TABLE: &str = "a table, whose keys are set one by one";
/// What a value must be, by how serde's expectation or a parser's whole complaint starts.
const WANTED: [(&str, &str); 16] = [
    ("a boolean", "true or false"),
    ("a string", "a text, in quotes"),
    ("path string", "a path, in quotes"),
    ("a sequence", "a list, like [\"a\", \"b\"]"),
    ("a map", TABLE),
    ("struct ", TABLE),
    ("u16", "a port, from 0 to 65535"),
    ("u32", "a whole number, 0 or more"),
    ("socket address", ADDRESS),
    ("invalid socket address", ADDRESS),
    ("invalid digit", COUNT),
    ("number would be zero", COUNT),
    ("cannot parse integer", COUNT),
    ("number too large", "a smaller number"),
    ("wanted string or table", "a text, in quotes"),
    ("wanted exactly", "a text, in quotes"),
];
const ADDRESS: &str = "an IP address and a port, like \"0.0.0.0:43140\"";

pub(super) struct Fault {
    pub(super) line: Option<usize>,
    pub(super) why: String,
    /// The value is of the wrong kind altogether, as a number is where a text belongs.
    pub(super) is_of_type: bool,
}

impl Fault {
    pub(super) fn of(error: &toml_edit::de::Error, text: &str) -> Self {
        let (said, before) =
            (error.message().trim(), error.span().and_then(|span| text.get(..span.start)));
        Self {
            line: before.map(|text| text.matches('\n').count() + 1),
            why: reworded(said).unwrap_or_else(|| said.to_owned()),
            is_of_type: said.starts_with("invalid type") || said.starts_with("wanted "),
        }
    }
}

/// The field that serde did not know, and those that it expected, which only its message names.
pub(super) fn unknown_field(message: &str) -> Option<(&str, impl Iterator<Item = &str>)> {
    let mut quoted = message.strip_prefix("unknown field `")?.split('`').step_by(2);
    Some((quoted.next()?, quoted))
}

fn reworded(said: &str) -> Option<String> {
    if let Some((field, known)) = unknown_field(said) {
        return Some(format!("{said}{}", suggestion(&field.to_lowercase(), known)));
    }
    if let Some(field) = said.strip_prefix("missing field ") {
        return Some(format!("its table needs {field} too"));
    }
    // What comes before it quotes the value, which may be a secret.
    let expected = said.rsplit_once(", expected ").map_or(said, |(_, expected)| expected);
    let wanted = match said.starts_with("unknown variant") {
        true => expected,
        false => WANTED.iter().find(|(start, _)| expected.starts_with(start))?.1,
    };
    Some(format!("the value must be {wanted}"))
}
