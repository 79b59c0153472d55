//! The least that Scout's work can cost: quinn, postcard and SQLite with group commit and
//! `synchronous=FULL`, and nothing else. It has no routing, trust, recovery or worker.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use quinn::{ClientConfig, Connection, Endpoint, ServerConfig};
use rustls::{RootCertStore, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::UnixListener,
    sync::oneshot,
};

use crate::measure::runtime;

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) enum Work {
    /// One sync here.
    Store(String),
    /// Synced here, on the far side as an ask and as an answer, and here again.
    Ask(String),
}

/// Starts both sides, each on threads of its own that last as long as the benchmark, and returns
/// the near side's socket. Call it inside a lab namespace.
pub(crate) fn start(dir: &Path) -> PathBuf {
    let made = rcgen::generate_simple_self_signed(["bare".to_owned()]).unwrap();
    let certificate = made.cert.der().clone();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let server = ServerConfig::with_single_cert(vec![certificate.clone()], key.into()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    let client = ClientConfig::with_root_certificates(Arc::new(roots)).unwrap();

    let any: SocketAddr = ([127, 0, 0, 1], 0).into();
    let (far_store, near_store) = (Store::open(&dir.join("far")), Store::open(&dir.join("near")));
    let (listening, address) = mpsc::channel();
    thread::spawn(move || {
        runtime().block_on(async {
            let endpoint = Endpoint::server(server, any).unwrap();
            listening.send(endpoint.local_addr().unwrap()).unwrap();
            answer_asks(endpoint.accept().await.unwrap().await.unwrap(), far_store).await;
        });
    });
    let (address, socket) = (address.recv().unwrap(), dir.join("bare.sock"));
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    thread::spawn(move || {
        runtime().block_on(async {
            let endpoint = Endpoint::client(any).unwrap();
            let link = endpoint.connect_with(client, address, "bare").unwrap().await.unwrap();
            let listener = UnixListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(BufReader::new(stream), link.clone(), near_store.clone()));
            }
        });
    });
    socket
}

pub(crate) fn frame(value: &impl serde::Serialize) -> Vec<u8> {
    let bytes = postcard::to_stdvec(value).unwrap();
    [&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat()
}

pub(crate) async fn read<T: serde::de::DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
) -> Option<T> {
    let mut bytes = vec![0; from.read_u32().await.ok()? as usize];
    from.read_exact(&mut bytes).await.ok()?;
    postcard::from_bytes(&bytes).ok()
}

async fn serve(mut client: impl AsyncRead + AsyncWrite + Unpin, link: Connection, store: Store) {
    while let Some(work) = read(&mut client).await {
        let reply = match work {
            Work::Store(text) => {
                store.put(text).await;
                String::new()
            }
            Work::Ask(text) => {
                store.put(text.clone()).await;
                let (mut tx, mut rx) = link.open_bi().await.unwrap();
                tx.write_all(&frame(&text)).await.unwrap();
                let answer: String = read(&mut rx).await.unwrap();
                store.put(answer.clone()).await;
                answer
            }
        };
        client.write_all(&frame(&reply)).await.unwrap();
    }
}

async fn answer_asks(link: Connection, store: Store) {
    while let Ok((mut tx, mut rx)) = link.accept_bi().await {
        let text: String = read(&mut rx).await.unwrap();
        store.put(text.clone()).await;
        store.put(text.clone()).await;
        tx.write_all(&frame(&text)).await.unwrap();
    }
}

#[derive(Clone)]
struct Store(mpsc::Sender<(String, oneshot::Sender<()>)>);

impl Store {
    fn open(file: &Path) -> Self {
        let mut sql = rusqlite::Connection::open(file).unwrap();
        sql.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (body TEXT)",
        )
        .unwrap();
        let (jobs, queue) = mpsc::channel::<(String, oneshot::Sender<()>)>();
        thread::spawn(move || {
            while let Ok(first) = queue.recv() {
                let jobs: Vec<_> = [first].into_iter().chain(queue.try_iter()).collect();
                let tx = sql.transaction().unwrap();
                for (text, _) in &jobs {
                    tx.prepare_cached("INSERT INTO log VALUES (?)")
                        .unwrap()
                        .execute([text])
                        .unwrap();
                }
                tx.commit().unwrap();
                jobs.into_iter().for_each(|(_, done)| done.send(()).unwrap());
            }
        });
        Self(jobs)
    }

    async fn put(&self, text: String) {
        let (done, committed) = oneshot::channel();
        self.0.send((text, done)).unwrap();
        committed.await.unwrap();
    }
}
