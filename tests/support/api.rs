//! Calls to the API, for loads that a process for each ask could not make.

use futures_util::future::join_all;
use scout_node::{
    Client, Home,
    api::{AskRequest, Call, SendRequest, Wishes},
};

use super::Host;

impl Host {
    pub(crate) fn home(&self) -> Home {
        Home::at(self.path(".openscout"))
    }

    /// Posts to a channel through the API, in order.
    pub(crate) fn post_many(&self, channel: &str, bodies: &[String]) {
        runtime().block_on(async {
            let home = self.home();
            let mut client = Client::connect_if_running(&home).await.unwrap().unwrap();
            for body in bodies.iter().cloned() {
                let channel = Some(channel.into());
                client
                    .call(&SendRequest { body, channel, ..SendRequest::default() })
                    .await
                    .unwrap();
            }
        });
    }

    pub(crate) fn call<C: Call>(&self, call: &C) -> C::Reply {
        let home = self.home();
        let client = async { Client::connect_if_running(&home).await?.unwrap().call(call).await };
        runtime().block_on(client).unwrap()
    }

    /// Asks through the API from `clients` connections at once, and returns the flights' ids.
    pub(crate) fn ask_many(&self, to: &str, clients: usize, prompts: &[String]) -> Vec<String> {
        let home = self.home();
        let client = async |prompts: &[String]| {
            let mut client = Client::connect_if_running(&home).await.unwrap().unwrap();
            let mut ids = Vec::new();
            for body in prompts {
                let wishes = Wishes { to: Some(to.into()), ..Wishes::default() };
                let request = AskRequest { body: body.clone(), wishes, ..AskRequest::default() };
                ids.push(client.call(&request).await.unwrap().flight.id.to_string());
            }
            ids
        };
        runtime().block_on(join_all(prompts.chunks(prompts.len() / clients).map(client))).concat()
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
