//! The rooms that one folder and one harness session have joined, kept in private files.

use std::{
    env, fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use scout_mesh::private_file;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Feed, Host, InviteLink, Joined, Participate, Poll, Posted, SPACE, Said, Say, Space};
use crate::{Home, Refusal, home::file_error};

/// The first that is set names the session.
const SESSION_VARIABLES: [&str; 5] = [
    "OPENSCOUT_SESSION_ID",
    "OPENSCOUT_WORKER",
    "CODEX_THREAD_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_SESSION_ID",
];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Seats(PathBuf);

/// A place in one room. It holds the credential, so it is never printed.
#[derive(Serialize, Deserialize)]
pub struct Seat {
    pub host: Host,
    pub channel_id: String,
    pub title: String,
    pub space: Space,
    pub actor_id: String,
    pub actor_name: String,
    credential: String,
    since: String,
    #[serde(skip)]
    file: PathBuf,
}

impl Seats {
    pub fn here(home: &Home) -> Result<Self, Refusal> {
        let folder =
            env::current_dir().map_err(|error| file_error("use", Path::new("."), error))?;
        let mut sessions = SESSION_VARIABLES.iter().filter_map(env::var_os);
        let session = sessions.find(|id| !id.is_empty()).unwrap_or_else(|| "shell".into());
        let scope = hash(&[folder.as_os_str().as_bytes(), session.as_bytes()]);
        Ok(Self(home.dir().join("chat").join(scope)))
    }

    /// Joins, and makes that room the active one. Doing it again gives the same guest.
    pub async fn join(&self, link: &InviteLink, name: &str) -> Result<Seat, Refusal> {
        let origin = link.host.origin.as_bytes();
        // On disk before it is sent, so that a join whose reply is lost spends one use only.
        let key_file = self.0.join(hash(&[origin, link.token.as_bytes()])).with_extension("key");
        let key = read(&key_file)?.unwrap_or_else(|| HEXLOWER.encode(&scout_mesh::random::<16>()));
        write(&key_file, &key)?;
        let request = Participate { participant_key: Some(key), display_name: name.into() };
        let path = format!("/api/invites/{}/participate", link.token);
        let joined: Joined = link.host.call(&path, None, Some(&request)).await?;
        let room = hash(&[origin, joined.conversation_id.as_bytes()]);
        let seat = Seat {
            host: link.host.clone(),
            channel_id: joined.conversation_id,
            title: joined.channel_title,
            space: joined.space,
            actor_id: joined.actor_id,
            actor_name: joined.actor_name,
            credential: joined.credential.token,
            since: joined.poll.since,
            file: self.0.join(&room).with_extension("room"),
        };
        write(&seat.file, &seat)?;
        write(&self.0.join("active"), &room)?;
        Ok(seat)
    }

    /// The room with this id or name, or else the one that was joined last.
    pub fn pick(&self, channel: Option<&str>) -> Result<Seat, Refusal> {
        let active: Option<String> = read(&self.0.join("active"))?;
        let plain = |name: &str| name.trim().trim_start_matches('#').to_lowercase();
        let mut seats = self.all()?;
        let known: Vec<_> = seats.iter().map(Seat::address).collect();
        seats.retain(|seat| match channel.map(plain) {
            Some(typed) => [&seat.channel_id, &seat.title, &seat.address()]
                .iter()
                .any(|name| plain(name) == typed),
            None => seat.file.file_stem().and_then(|stem| stem.to_str()) == active.as_deref(),
        });
        match seats.len() {
            1 => Ok(seats.remove(0)),
            0 => {
                let which =
                    channel.map_or("a room".into(), |typed| format!("the room {typed:.64}"));
                let message = format!("you have not joined {which} from this folder and session");
                Err(Refusal::new("not_joined", message)
                    .candidates(known)
                    .next("run `scout chat join LINK`"))
            }
            _ => Err(Refusal::new("ambiguous_target", "several hosts have a room of that name")
                .candidates(seats.iter().map(Seat::address))
                .next("give --channel one of these")),
        }
    }

    fn all(&self) -> Result<Vec<Seat>, Refusal> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension() == Some("room".as_ref()));
        let seat = |file: PathBuf| Ok(read::<Seat>(&file)?.map(|seat| Seat { file, ..seat }));
        files.map(seat).filter_map(Result::transpose).collect()
    }
}

impl Seat {
    /// The newest messages, or those before a cursor.
    pub async fn feed(&self, before: Option<&str>) -> Result<Feed, Refusal> {
        let query = before.map(|before| format!("&before={}", escaped(before)));
        self.call("feed", &query.unwrap_or_default(), None::<&()>).await
    }

    pub async fn poll(&self, cursor: &str, wait_seconds: u64) -> Result<Poll, Refusal> {
        let query = format!("&cursor={}&wait={wait_seconds}", escaped(cursor));
        self.call("poll", &query, None::<&()>).await
    }

    pub async fn say(&self, say: &Say) -> Result<Said, Refusal> {
        self.call("messages", "", Some(say)).await.map(|posted: Posted| posted.message)
    }

    /// Where the last watch stopped, or else the moment of joining.
    pub fn cursor(&self) -> Result<String, Refusal> {
        Ok(read(&self.file.with_extension("cursor"))?.unwrap_or_else(|| self.since.clone()))
    }

    pub fn save_cursor(&self, cursor: &str) -> Result<(), Refusal> {
        write(&self.file.with_extension("cursor"), &cursor)
    }

    fn address(&self) -> String {
        format!("{}@{}", self.title, self.host.origin.rsplit('/').next().unwrap_or_default())
    }

    async fn call<T: DeserializeOwned>(
        &self,
        resource: &str,
        query: &str,
        body: Option<&impl Serialize>,
    ) -> Result<T, Refusal> {
        let space = if self.space.slug.is_empty() { SPACE } else { &self.space.slug };
        let (channel, space) = (escaped(&self.channel_id), escaped(space));
        let path = format!("/api/channels/{channel}/{resource}?space={space}{query}");
        self.host.call(&path, Some(&self.credential), body).await
    }
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn hash(lines: &[&[u8]]) -> String {
    HEXLOWER.encode(digest(&SHA256, &lines.join(&b'\n')).as_ref())
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<Option<T>, Refusal> {
    let json = private_file::read(file).map_err(|error| file_error("read", file, error))?;
    json.map(|json| serde_json::from_slice(&json)).transpose().map_err(|_| {
        Refusal::new("home_unusable", format!("{} is damaged", file.display()))
            .next("delete it, then run `scout chat join` again")
    })
}

fn write(file: &Path, value: &impl Serialize) -> Result<(), Refusal> {
    let json = serde_json::to_vec(value).map_err(|error| file_error("write", file, error))?;
    private_file::write(file, &json).map_err(|error| {
        file_error("write", file, error)
            .next("set OPENSCOUT_HOME to a folder that you can write to")
    })
}
