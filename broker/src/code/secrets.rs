//! Which new files look like secrets.

use std::{fs::File, io::Read, path::Path};

const NAMES: &str = ".env .envrc .netrc .npmrc .pypirc .pgpass .git-credentials .dev.vars id_rsa \
                     id_dsa id_ecdsa id_ed25519 credentials credentials.json secrets.json \
                     secrets.yaml secrets.yml secrets.toml kubeconfig";
const ENDINGS: &str = ".env .key .p12 .pfx .jks .keystore .ppk .kdbx .tfstate .tfvars";
const TEMPLATES: [&str; 4] = [".example", ".sample", ".template", ".dist"];
/// Holds a chain of certificates in front of a key.
const SEARCHED_BYTES: u64 = 32 << 10;

pub(super) fn looks_secret(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    has_secret_name(&name) || start_of(file).is_some_and(|text| holds_private_key(&text))
}

fn has_secret_name(name: &str) -> bool {
    let named = NAMES.split(' ').any(|secret| name == secret)
        || ENDINGS.split(' ').any(|ending| name.ends_with(ending))
        || [".env.", ".env-", ".env_", ".env~"].iter().any(|start| name.starts_with(start));
    named && !TEMPLATES.iter().any(|ending| name.ends_with(ending))
}

/// A link travels as a link, so what it points to is not read.
fn start_of(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    file.symlink_metadata().ok().filter(|found| found.is_file())?;
    File::open(file).ok()?.take(SEARCHED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// A key follows its first line. Source code that merely names that line has none.
fn holds_private_key(text: &str) -> bool {
    let key_follows = |rest: &str| {
        let soon: String = rest.chars().take(240).collect();
        soon.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/')
            .any(|run| run.len() >= 40)
    };
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]
        .iter()
        .any(|line| text.split(line).skip(1).any(key_follows))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_their_templates_and_from_code_about_them() {
        for name in [".env", ".env.local", "prod.env", "id_ed25519", "tls.key", ".npmrc"] {
            assert!(has_secret_name(name), "{name}");
        }
        for name in [".env.example", "id_ed25519.pub", "env.rs", "keyboard.ts", "secrets.rs"] {
            assert!(!has_secret_name(name), "{name}");
        }
        let (first, body) = ("-----BEGIN PRIVATE KEY-----", "Ab+9".repeat(16));
        assert!(holds_private_key(&format!("{first}\r\n{body}\r\n")));
        assert!(holds_private_key(&format!(r#"{{"private_key": "{first}\n{body}\n"}}"#)));
        assert!(!holds_private_key(&format!("if line == \"{first}\" {{ return true; }}")));
    }
}
