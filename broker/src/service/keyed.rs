//! One shared value for each key, for as long as somebody holds it.

use std::{
    borrow::Borrow,
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::watch;

pub(super) struct Keyed<K, T>(Mutex<HashMap<K, Weak<T>>>);

impl<K: Clone + Eq + Hash, T: Default> Keyed<K, T> {
    pub(super) fn get(&self, key: &K) -> Arc<T> {
        let mut map = self.0.lock();
        if let Some(value) = map.get(key).and_then(Weak::upgrade) {
            return value;
        }
        // Sweeping only when the map would grow keeps the cost constant for each call.
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
            let live = map.len();
            map.reserve(live);
        }
        let value = Arc::default();
        map.insert(key.clone(), Arc::downgrade(&value));
        value
    }
}

impl<K: Clone + Eq + Hash> Keyed<K, watch::Sender<()>> {
    pub(super) fn subscribe(&self, key: &K) -> Changes {
        let sender = self.get(key);
        Changes { receiver: sender.subscribe(), _sender: sender }
    }

    pub(super) fn notify<Q: Eq + Hash + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        if let Some(sender) = self.0.lock().get(key).and_then(Weak::upgrade) {
            sender.send_replace(());
        }
    }
}

impl<K, T> Default for Keyed<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// Wakes after commits that touch one flight, peer or topic. Subscribe first, then read.
pub struct Changes {
    receiver: watch::Receiver<()>,
    _sender: Arc<watch::Sender<()>>,
}

impl Changes {
    pub async fn next(&mut self) {
        let _ = self.receiver.changed().await;
    }
}
