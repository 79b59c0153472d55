//! A mutator for the targets that read JSON.

use fastrand::Rng;
use serde_json::{Value, json};

/// Changed bytes are seldom JSON still, so most changes put another value in one's place.
pub fn mutate_json_lines(bytes: &mut [u8], size: usize, room: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    match with_another_value(&bytes[..size], &mut random) {
        Some(changed) if changed.len() <= room && random.u8(..4) > 0 => {
            bytes[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(bytes, size, room),
    }
}

fn with_another_value(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let mut lines: Vec<_> = text.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    let [source, at] = [(); 2].map(|()| random.usize(..lines.len()));
    let read = |at: usize| serde_json::from_slice::<Value>(&lines[at]).ok();
    let (mut line, mut source) = (read(at)?, read(source)?);
    let odd = json!([null, true, -1, 0.5, 1e300, u64::MAX, 401, "", "é\n\u{1b}[2J", [], [0], {}]);
    let other = match random.bool() {
        true => random.choice(odd.as_array()?)?.clone(),
        false => somewhere_in(&mut source, random).take(),
    };
    *somewhere_in(&mut line, random) = other;
    lines[at] = line.to_string().into();
    Some(lines.join(&b'\n'))
}

fn somewhere_in<'a>(value: &'a mut Value, random: &mut Rng) -> &'a mut Value {
    let count = value.as_object().map_or(0, |it| it.len()) + value.as_array().map_or(0, Vec::len);
    if count == 0 || random.u8(..6) == 0 {
        return value;
    }
    let child = match value {
        Value::Object(fields) => fields.values_mut().nth(random.usize(..count)),
        list => list.get_mut(random.usize(..count)),
    };
    somewhere_in(child.expect("it was counted"), random)
}
